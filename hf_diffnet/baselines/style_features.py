"""What the UW system (Schwartz et al., 2017) sees of an ending. The story plays no part."""

import io
import logging
import re
import sys
from collections import Counter
from functools import cache, lru_cache

import nltk
from nltk import everygrams
from nltk.tag import PerceptronTagger
from nltk.tokenize import NLTKWordTokenizer

from ..errors import DiffNetError

RESOURCE = "averaged_perceptron_tagger_eng"

logger = logging.getLogger(__name__)


@cache
def load_tagger() -> PerceptronTagger:
    """NLTK's English tagger, downloaded into NLTK's data folder if it isn't there."""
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


# A feature's name is its kind, a colon and its text, such as "characters:ed ." or "pattern:START NNP".
LENGTH, CHARACTERS, PATTERN = "length", "characters", "pattern"
CHARACTER_GRAM = 4
LONGEST_PATTERN = 5
CONTENT_TAGS = ("NN", "VB", "JJ", "RB")
CACHED_ENDINGS = 20_000

tokenize = NLTKWordTokenizer().tokenize


@lru_cache(maxsize=CACHED_ENDINGS)
def style_features(ending: str, authors_code: bool = False) -> Counter[str]:
    """How often each feature occurs in an ending. The result is shared between calls: don't change it."""
    tokens = re.sub(r"\b", " ", ending).split() if authors_code else tokenize(ending)
    text = " ".join(["START"] * authors_code + tokens)
    content = (*CONTENT_TAGS, "RP") if authors_code else CONTENT_TAGS
    masked = [penn if penn.startswith(content) else token for token, penn in zip(tokens, tag(tokens), strict=True)]
    names = [f"{CHARACTERS}:{text[at : at + CHARACTER_GRAM]}" for at in range(len(text) - CHARACTER_GRAM + 1)]
    names += [f"{PATTERN}:{' '.join(gram)}" for gram in everygrams(["START", *masked], max_len=LONGEST_PATTERN)]
    features = Counter(map(sys.intern, names))
    del features[f"{PATTERN}:START"]  # every ending has it
    features[LENGTH] = len(tokens)
    return features
