"""What the UW system (Schwartz et al., 2017) sees of an ending. The story plays no part."""

import io
import logging
import re
import sys
from collections import Counter
from functools import cache, lru_cache
from itertools import accumulate, repeat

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


@cache
def _weight_matrix(tagger: PerceptronTagger) -> tuple[list[str], dict[str, int], np.ndarray]:
    """The tagger's tags, the line of each feature, and the (lines, tags) weights. Line 0 is for unknown features."""
    tags = sorted(tagger.model.classes, reverse=True)  # NLTK gives a tie to the last in the alphabet
    weights = np.zeros((len(tagger.model.weights) + 1, len(tags)))
    for line, own in enumerate(tagger.model.weights.values(), 1):
        for penn, weight in own.items():
            weights[line, tags.index(penn)] = weight
    return tags, {feature: line for line, feature in enumerate(tagger.model.weights, 1)}, weights


def tag(tokens: list[str]) -> list[str]:
    """The Penn tag of each token. It is NLTK's, from the same features, several times as fast as its dicts give it."""
    tags, lines, weights = _weight_matrix(tagger := load_tagger())
    context, found = [*tagger.START, *map(tagger.normalize, tokens), *tagger.END], tagger.START[::-1]
    for at, token in enumerate(tokens):
        if not (penn := tagger.tagdict.get(token)):
            (earlier, last), (far_left, left, word, right, far_right) = found[-2:], context[at : at + 5]
            features = (
                *("bias", f"i suffix {token[-3:]}", f"i pref1 {token[:1]}", f"i-1 tag {last}", f"i-2 tag {earlier}"),
                *(f"i tag+i-2 tag {last} {earlier}", f"i word {word}", f"i-1 tag+i word {last} {word}"),
                *(f"i-1 word {left}", f"i-1 suffix {left[-3:]}", f"i-2 word {far_left}"),
                *(f"i+1 word {right}", f"i+1 suffix {right[-3:]}", f"i+2 word {far_right}"),
            )
            penn = tags[np.add.reduce(weights.take(list(map(lines.get, features, repeat(0))), 0)).argmax()]
        found.append(penn)
    return found[2:]


# A feature's name is its kind, a colon and its text, such as "characters:ed ." or "pattern:START NNP".
LENGTH, CHARACTERS, PATTERN = "length", "characters", "pattern"
BARE_START = f"{PATTERN}:START"  # every ending has it
CHARACTER_GRAM = 4
LONGEST_PATTERN = 5
CONTENT_TAGS = ("NN", "VB", "JJ", "RB")
CACHED_ENDINGS = 20_000

_TOKENIZER = NLTKWordTokenizer()
# Most texts have none of what NLTK's thirty passes treat specially, and then it only splits off these signs.
_PLAIN = re.compile(r"(?:[A-Za-z0-9 /(\[?!;]++|[,.)\]] (?=[A-Za-z0-9(\[])|-(?!-))*+\.?")
_CONTRACTION = re.compile("cannot|gimme|gonna|gotta|lemme|wanna")
_SIGN = re.compile(r"([,()\[\]?!;]|\.$)")


def tokenize(text: str) -> list[str]:
    """The tokens that NLTK gives."""
    is_plain = _PLAIN.fullmatch(text) and not _CONTRACTION.search(text.lower())
    return " ".join(_SIGN.split(text)).split() if is_plain else _TOKENIZER.tokenize(text)


def style_view(ending: str, authors_code: bool = False) -> tuple[str, list[str]]:
    """An ending's spaced text, and its marks: START and then the tokens, with a content word's tag in its place."""
    tokens = re.sub(r"\b", " ", ending).split() if authors_code else tokenize(ending)
    content = (*CONTENT_TAGS, "RP") if authors_code else CONTENT_TAGS
    masked = [penn if penn.startswith(content) else token for token, penn in zip(tokens, tag(tokens), strict=True)]
    return " ".join(["START"] * authors_code + tokens), ["START", *masked]


@lru_cache(maxsize=CACHED_ENDINGS)
def style_features(ending: str, authors_code: bool = False) -> Counter[str]:
    """How often each feature occurs in an ending. The result is shared between calls: don't change it."""
    text, marks = style_view(ending, authors_code)
    names = [f"{CHARACTERS}:{text[at : at + CHARACTER_GRAM]}" for at in range(len(text) - CHARACTER_GRAM + 1)]
    for at, mark in enumerate(marks):
        names += accumulate(marks[at + 1 : at + LONGEST_PATTERN], "{} {}".format, initial=f"{PATTERN}:{mark}")
    features = Counter(sys.intern(name) for name in names if name != BARE_START)
    features[LENGTH] = len(marks) - 1
    return features
