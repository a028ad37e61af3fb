"""NLTK's English part-of-speech tagger, whose weights are not part of the nltk package."""

import io
import logging
from functools import cache

import nltk
from nltk.tag import PerceptronTagger

from ..errors import DiffNetError

RESOURCE = "averaged_perceptron_tagger_eng"

logger = logging.getLogger(__name__)


@cache
def load_tagger() -> PerceptronTagger:
    """The tagger, downloaded into NLTK's data folder if it isn't there."""
    try:
        return PerceptronTagger()
    except LookupError:
        logger.info("Downloading NLTK's part-of-speech tagger (%s).", RESOURCE)
    except (OSError, ValueError) as error:
        raise DiffNetError(
            f"NLTK's part-of-speech tagger can't be read ({error}). "
            f"Get it again with `python -m nltk.downloader --force {RESOURCE}`."
        ) from error
    try:
        nltk.download(RESOURCE, quiet=True, raise_on_error=True, print_error_to=io.StringIO())
        return PerceptronTagger()
    except (LookupError, OSError, ValueError) as error:
        raise DiffNetError(
            "The style features need NLTK's part-of-speech tagger, which isn't installed and couldn't be downloaded. "
            f"With a network, run `python -m nltk.downloader {RESOURCE}`. "
            f"Without one, set NLTK_DATA to a folder that holds taggers/{RESOURCE}."
        ) from error


def tag(tokens: list[str]) -> list[str]:
    """The Penn tag of each token."""
    return [penn_tag for _, penn_tag in load_tagger().tag(tokens)]
