"""What the UW system (Schwartz et al., 2017) sees of an ending. The story plays no part."""

import copy
import io
import logging
import re
import sys
from collections import Counter
from functools import cache, lru_cache
from itertools import accumulate

import nltk
import numpy as np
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


class _WeightMatrix:
    """The tagger's perceptron as one matrix, which gives the same tags several times as fast as its dicts."""

    def __init__(self, tagger: PerceptronTagger) -> None:
        self.tags = sorted(tagger.model.classes, reverse=True)  # NLTK gives a tie to the last in the alphabet
        self.lines = {feature: at for at, feature in enumerate(tagger.model.weights, 1)}  # 0 is for unknown ones
        self.weights = np.zeros((len(self.lines) + 1, len(self.tags)))
        columns = {penn_tag: at for at, penn_tag in enumerate(self.tags)}
        for line, weights in enumerate(tagger.model.weights.values(), 1):
            for penn_tag, weight in weights.items():
                self.weights[line, columns[penn_tag]] = weight

    def predict(self, features: dict[str, int], _confidence: bool) -> tuple[str, None]:
        lines = [self.lines.get(feature, 0) for feature in features]
        return self.tags[self.weights.take(lines, axis=0).sum(axis=0).argmax()], None


@cache
def _quickened(tagger: PerceptronTagger) -> PerceptronTagger:
    quick = copy.copy(tagger)
    quick.model = _WeightMatrix(tagger)
    return quick


def tag(tokens: list[str]) -> list[str]:
    """The Penn tag of each token."""
    return [penn_tag for _, penn_tag in _quickened(load_tagger()).tag(tokens)]


# A feature's name is its kind, a colon and its text, such as "characters:ed ." or "pattern:START NNP".
LENGTH, CHARACTERS, PATTERN = "length", "characters", "pattern"
BARE_START = f"{PATTERN}:START"  # every ending has it
CHARACTER_GRAM = 4
LONGEST_PATTERN = 5
CONTENT_TAGS = ("NN", "VB", "JJ", "RB")
CACHED_ENDINGS = 20_000

tokenize = NLTKWordTokenizer().tokenize


def style_grams(ending: str, authors_code: bool = False) -> tuple[list[str], int]:
    """The name of each run of characters and each pattern in an ending, as often as it occurs, and its length."""
    tokens = re.sub(r"\b", " ", ending).split() if authors_code else tokenize(ending)
    text = " ".join(["START"] * authors_code + tokens)
    content = (*CONTENT_TAGS, "RP") if authors_code else CONTENT_TAGS
    masked = [penn if penn.startswith(content) else token for token, penn in zip(tokens, tag(tokens), strict=True)]
    names = [f"{CHARACTERS}:{text[at : at + CHARACTER_GRAM]}" for at in range(len(text) - CHARACTER_GRAM + 1)]
    marks = ["START", *masked]
    for at, mark in enumerate(marks):
        names += accumulate(marks[at + 1 : at + LONGEST_PATTERN], "{} {}".format, initial=f"{PATTERN}:{mark}")
    return [name for name in names if name != BARE_START], len(tokens)


@lru_cache(maxsize=CACHED_ENDINGS)
def style_features(ending: str, authors_code: bool = False) -> Counter[str]:
    """How often each feature occurs in an ending. The result is shared between calls: don't change it."""
    names, length = style_grams(ending, authors_code)
    features = Counter(map(sys.intern, names))
    features[LENGTH] = length
    return features
