"""The BiLSTM's input: words, and the three match features of equation 3."""

import re
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

PADDING, UNKNOWN_WORD = "<pad>", "<unk>"
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[.!?][\"'])\s+")
PLAIN_QUOTES = str.maketrans("‘’“”", "''\"\"")


@cache
def _nltk() -> tuple[Any, Any]:
    try:  # transformers refuses to load remote code whose imports are missing, unless they stand in a try block
        from nltk.stem import PorterStemmer
        from nltk.tokenize import NLTKWordTokenizer
    except ImportError as error:
        raise ImportError("A BiLSTM Diff-Net needs NLTK: pip install nltk") from error
    return NLTKWordTokenizer(), PorterStemmer()


def _sentence_words(sentence: str) -> tuple[str, ...]:
    # NLTK writes double quotes in a form that GloVe lacks.
    return tuple('"' if word in ("``", "''") else word for word in _nltk()[0].tokenize(sentence))


# The tokenizer is slow, and seeds, folds and probes all meet the same sentences again.
_remembered_words = lru_cache(maxsize=2**15)(_sentence_words)
_LONGEST_REMEMBERED = 200


def split_words(text: str) -> list[str]:
    words: list[str] = []
    # NLTK splits off only the last full stop of its input.
    for sentence in _SENTENCE_END.split(text.translate(PLAIN_QUOTES)):
        words += (_remembered_words if len(sentence) <= _LONGEST_REMEMBERED else _sentence_words)(sentence)
    return words


@lru_cache(maxsize=100_000)
def _stem(word: str) -> str:
    return _nltk()[1].stem(word.lower())


def match_features(story: Sequence[str], endings: Sequence[Sequence[str]]) -> list[list[list[int]]]:
    """For each word of each ending: whether another ending has it, the story has it, and the story has its stem."""
    words, stems = {word.lower() for word in story}, {_stem(word) for word in story}
    lowered = [{word.lower() for word in ending} for ending in endings]
    features = []
    for index, ending in enumerate(endings):
        others = set().union(*lowered[:index], *lowered[index + 1 :])
        features.append([[int(w.lower() in others), int(w.lower() in words), int(_stem(w) in stems)] for w in ending])
    return features


def word_inputs(story: Sequence[str], endings: Sequence[Sequence[str]], ids: Mapping[str, int]) -> dict[str, Any]:
    def look_up(words: Sequence[str]) -> list[int]:
        return [ids.get(word) or ids.get(word.lower()) or ids[UNKNOWN_WORD] for word in words]

    story_ids = look_up(story) or [ids[PADDING]]  # the match module needs something to compare with
    return {
        "story_ids": story_ids,
        "story_mask": [1] * len(story_ids),
        "ending_ids": [look_up(ending) for ending in endings],
        "ending_mask": [[1] * len(ending) for ending in endings],
        "match_features": match_features(story, endings),
    }
