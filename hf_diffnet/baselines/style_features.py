"""What the UW system (Schwartz et al., 2017) sees of an ending. The story plays no part."""

import sys
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from nltk import everygrams
from nltk.tokenize import NLTKWordTokenizer

from ..data.examples import Example
from . import tagger

# A feature's name is its kind, a colon and its text, such as "characters:ed ." or "pattern:START NNP".
LENGTH, CHARACTERS, PATTERN = "length", "characters", "pattern"
CHARACTER_GRAM = 4
LONGEST_PATTERN = 5
CONTENT_TAGS = ("NN", "VB", "JJ", "RB")
CACHED_ENDINGS = 20_000

tokenize = NLTKWordTokenizer().tokenize


@lru_cache(maxsize=CACHED_ENDINGS)
def style_features(ending: str) -> Counter[str]:
    """How often each feature occurs in an ending. The result is shared between calls: don't change it."""
    tokens = tokenize(ending)
    text = " ".join(tokens)
    tags = tagger.tag(tokens)
    masked = [tag if tag.startswith(CONTENT_TAGS) else token for token, tag in zip(tokens, tags, strict=True)]
    names = [f"{CHARACTERS}:{text[at : at + CHARACTER_GRAM]}" for at in range(len(text) - CHARACTER_GRAM + 1)]
    names += [f"{PATTERN}:{' '.join(gram)}" for gram in everygrams(["START", *masked], max_len=LONGEST_PATTERN)]
    features = Counter(map(sys.intern, names))
    del features[f"{PATTERN}:START"]  # every ending has it
    features[LENGTH] = len(tokens)
    return features


def features_of_endings(examples: Iterable[Example]) -> Iterable[Counter[str]]:
    return (style_features(ending) for example in examples for ending in example["endings"])
