"""The rows that repeat others or the training data.

A row is surely a copy only if it has the very same characters: `x + 4` isn't `x - 4`, and `True` isn't `true`. Whatever
merely looks alike is a near copy, which is reported and never dropped.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from sys import intern
from typing import Any, NamedTuple
from unicodedata import normalize
from zlib import crc32

import numpy as np
from datasketch import MinHash
from rapidfuzz.distance.Levenshtein import distance

from ...data.examples import Example
from ...data.overlap import SHORTEST_STORY, all_keys, is_generic, row_keys, story_key, was_seen
from ...data.text import wording, words
from .endings import is_first

# One word may differ for every ten that a text has begun, and never more than five.
WORDS_AN_EDIT, MOST_EDITS = 10, 5
# Texts that share half of their word pairs agree in a whole band 99 times in 100.
BANDS, BAND = 36, 3
# How many of the rows before it in its band a row is compared with. This bounds the work on rows from one template.
NEIGHBOURS = 3
LEAST_AGREEMENT = 0.3


class _Words(NamedTuple):
    story: list[str]
    endings: list[list[str]]
    #: Whether the story says enough to be a near copy without its endings.
    telling: bool


def _words(row: Example) -> _Words:
    story, *endings = (list(map(intern, words(text) or [text])) for text in (" ".join(row["story"]), *row["endings"]))
    return _Words(story, endings, len(story) >= SHORTEST_STORY and not is_generic(row["story"]))


def _allowed(length: int) -> int:
    return min(-(-length // WORDS_AN_EDIT), MOST_EDITS)


def _is_near(row: _Words, other: _Words) -> bool:
    edits = distance(row.story, other.story, score_cutoff=MOST_EDITS)
    if edits > _allowed(len(row.story)):
        return False
    if edits and row.telling:
        return True
    edits += sum(min(distance(own, theirs, score_cutoff=MOST_EDITS) for theirs in other.endings) for own in row.endings)
    return len(row.endings) == len(other.endings) and edits <= _allowed(len(row.story) + sum(map(len, row.endings)))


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


def near_copies(rows: Sequence[Example], train: Sequence[Example]) -> tuple[set[int], set[int]]:
    """The positions of the rows that repeat an earlier one but for a few words, and of those that so repeat `train`.

    MinHash proposes pairs, in time that grows linearly, and their edit distance in words decides.
    """
    texts = [_words(row) for row in (*train, *rows)]
    stories = _signatures([row.story] for row in texts)
    wholes = np.minimum(stories, _signatures(row.endings for row in texts))
    telling = np.flatnonzero([row.telling for row in texts])
    pairs = np.concatenate([*_candidates(stories, telling), *_candidates(wholes, np.arange(len(texts)))])
    within: set[int] = set()
    across: set[int] = set()
    for key in np.unique(pairs[pairs[:, 0] >= len(train)] @ [len(texts), 1]).tolist():
        later, earlier = divmod(key, len(texts))
        found = across if earlier < len(train) else within
        if later - len(train) not in found and _is_near(texts[later], texts[earlier]):
            found.add(later - len(train))
    return within, across


class _Exact(NamedTuple):
    story: str
    endings: tuple[str, ...]
    answer: str


def _exact(row: Example) -> _Exact:
    story, *endings = (normalize("NFC", text) for text in (" ".join(row["story"]), *row["endings"]))
    return _Exact(story, tuple(sorted(endings)), endings[row["label"]])


def _uuid(row: Example) -> set[str]:
    return row_keys({"id": row["id"], "story": []})


class Repeats:
    """Each kind of repeat and of overlap, as the positions of its rows."""

    def __init__(self, rows: Sequence[Example], train: Sequence[Example]) -> None:
        exact, trained = list(map(_exact, rows)), list(map(_exact, train))
        uuids, keys = {key for row in train for key in _uuid(row)}, all_keys(train)
        # A training row gives another away by its story and endings, or by a story of its own and its answer.
        known = {(one.story, part) for one in trained for part in (one.endings, one.answer)}
        self.by_id = [at for at, row in enumerate(rows) if _uuid(row) & uuids]
        self.by_text = [
            at
            for at, (story, endings, answer) in enumerate(exact)
            if (story, endings) in known or ((story, answer) in known and not is_generic(rows[at]["story"]))
        ]
        self.overlap = sorted({*self.by_id, *self.by_text})
        near, across = near_copies(rows, train)
        across.update(at for at, row in enumerate(rows) if was_seen(row, keys))
        self.near_overlap = sorted(across.difference(self.overlap))

        first = {one[:2]: one for one in reversed(exact)}
        disputed = {one[:2] for one in exact if one != first[one[:2]]}
        self.disputed = [at for at, one in enumerate(exact) if one[:2] in disputed]
        same_row = np.flatnonzero(~is_first(one[:2] for one in exact)).tolist()
        wordings = [set(map(wording, row["endings"])) for row in rows]
        seen = Counter(text for own in wordings for text in own)
        self.kinds: dict[str, list[int]] = {
            "same_story": np.flatnonzero(
                ~is_first(story_key(row["story"]) or at for at, row in enumerate(rows))
            ).tolist(),
            "same_row": same_row,
            "conflicting_answer": [at for at, one in enumerate(exact) if one != first[one[:2]]],
            "same_id": np.flatnonzero(~is_first(row["id"] for row in rows)).tolist(),
            "same_endings": [at for at, one in enumerate(exact) if len(set(one.endings)) < len(one.endings)],
            "similar_endings": [at for at, one in enumerate(exact) if len(wordings[at]) < len(set(one.endings))],
            "endings": [at for at, own in enumerate(wordings) if any(seen[text] > 1 for text in own)],
            "near": sorted(near.difference(same_row)),
        }

    def findings(self, ids: Sequence[str]) -> dict[str, Any]:
        """The rows of each kind, by their `ids`. Only `endings` lists the first of several rows."""
        return {
            "repeats": {kind: [ids[at] for at in positions] for kind, positions in self.kinds.items()},
            "overlap": len(self.overlap),
            "overlap_by_text": len(self.by_text),
            "overlap_by_id": len(self.by_id),
            "overlap_ids": [ids[at] for at in self.overlap],
            "near_overlap_ids": [ids[at] for at in self.near_overlap],
        }

    def dropped(self) -> dict[int, str]:
        """The rows that cleaning drops, in order, each with the last of these reasons that applies."""
        reasons = {
            "same_row": self.kinds["same_row"],
            "overlap": self.overlap,
            "same_endings": self.kinds["same_endings"],
            "conflicting_answer": self.disputed,  # nothing tells which answer is right, so all go
        }
        return dict(sorted({at: reason for reason, positions in reasons.items() for at in positions}.items()))
