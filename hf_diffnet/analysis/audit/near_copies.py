"""Rows that repeat an earlier row but for a word or two, found in time that grows linearly.

MinHash proposes pairs, and their edit distance in words decides.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from sys import intern
from typing import NamedTuple
from zlib import crc32

import numpy as np
from datasketch import MinHash
from rapidfuzz.distance.Levenshtein import distance

from ...data.examples import Example
from ...data.text import words

# One word in ten may differ: always one, and never more than five.
WORDS_AN_EDIT, MOST_EDITS = 10, 5
# In a shorter story one word makes another question, as in "How do you peel an egg?". The endings must then agree too.
SHORTEST_STORY = 12
# Texts that share half of their word pairs agree in a whole band 99 times in 100.
BANDS, BAND = 36, 3
# How many of the rows before it in its band a row is compared with. This bounds the work on rows from one template.
NEIGHBOURS = 3
LEAST_AGREEMENT = 0.3


class Words(NamedTuple):
    story: list[str]
    endings: list[list[str]]
    label: int


class NearCopy(NamedTuple):
    #: The position of the earlier row.
    of: int
    #: Whether its endings and its answer are nearly that row's too, and not just its story.
    whole: bool


def _words(row: Example) -> Words:
    story, *endings = (list(map(intern, words(text) or [text])) for text in (" ".join(row["story"]), *row["endings"]))
    return Words(story, endings, row["label"])


def _allowed(length: int) -> int:
    return min(max(1, length // WORDS_AN_EDIT), MOST_EDITS)


def _likeness(row: Words, other: Words) -> bool | None:
    """True for a near copy of the whole row, False for one of its story alone, and None for neither."""
    edits = distance(row.story, other.story, score_cutoff=MOST_EDITS)
    if edits > _allowed(len(row.story)):
        return None
    gaps = [[distance(ending, theirs, score_cutoff=MOST_EDITS) for theirs in other.endings] for ending in row.endings]
    total, answer = edits + sum(map(min, gaps)), gaps[row.label]
    if len(gaps) == len(other.endings) and total <= _allowed(len(row.story) + sum(map(len, row.endings))):
        # With another answer it is a mirrored row, which its writer meant.
        return True if total and answer[other.label] == min(answer) else None
    return False if edits and len(row.story) >= SHORTEST_STORY else None


def _signatures(texts: Iterable[Sequence[list[str]]]) -> np.ndarray:
    pairs = ([f"{a} {b}".encode() for part in parts for a, b in pairwise(["", *part, ""])] for parts in texts)
    hashes = MinHash.generator(pairs, num_perm=BANDS * BAND, hashfunc=crc32)
    return np.array([minhash.hashvalues for minhash in hashes], dtype=np.uint32)


def _candidates(signatures: np.ndarray, wanted: np.ndarray) -> Iterator[np.ndarray]:
    """Pairs of (later, earlier) positions, among the `wanted` rows, whose signatures agree in a band."""
    for band in np.split(signatures[wanted], BANDS, axis=1):
        order = np.lexsort(band.T)
        band, order = band[order], wanted[order]
        for gap in range(1, NEIGHBOURS + 1):
            same = (band[gap:] == band[:-gap]).all(axis=1)
            later, earlier = order[gap:][same], order[:-gap][same]
            alike = (signatures[later] == signatures[earlier]).mean(axis=1) >= LEAST_AGREEMENT
            yield np.stack([later[alike], earlier[alike]], axis=1)


def near_copies(rows: Sequence[Example], train: Sequence[Example]) -> tuple[dict[int, NearCopy], dict[int, NearCopy]]:
    """By position in `rows`: the near copies of an earlier one of `rows`, and those of one of `train`."""
    texts = [_words(row) for row in (*train, *rows)]
    stories = _signatures([row.story] for row in texts)
    wholes = np.minimum(stories, _signatures(row.endings for row in texts))
    long = np.flatnonzero([len(row.story) >= SHORTEST_STORY for row in texts])
    pairs = np.concatenate([*_candidates(stories, long), *_candidates(wholes, np.arange(len(texts)))])
    within: dict[int, NearCopy] = {}
    across: dict[int, NearCopy] = {}
    for key in np.unique(pairs[pairs[:, 0] >= len(train)] @ [len(texts), 1]).tolist():
        later, earlier = divmod(key, len(texts))
        found, of = (across, earlier) if earlier < len(train) else (within, earlier - len(train))
        known = found.get(later - len(train))
        if not (known and known.whole) and (whole := _likeness(texts[later], texts[earlier])) is not None:
            found[later - len(train)] = NearCopy(of, whole)
    return within, across
