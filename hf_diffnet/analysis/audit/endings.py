"""A data set as one table with a line for each ending, so that an audit can refit and reshuffle it cheaply."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.stats import binom
from sklearn.feature_extraction import DictVectorizer

from ...baselines.style import MIN_OCCURRENCES, right_endings
from ...baselines.style_features import LENGTH, style_features
from ...data.examples import Example
from ...data.overlap import story_groups
from ...data.text import wording, words
from ...statistics import ALPHA, TIE_TOLERANCE, Accuracy, wilson_interval

WORD = "word"
# Past this many characters of endings, the features are those that are common in a random part of this size.
SAMPLE_CHARACTERS = 6_000_000


def row_identities(rows: Sequence[Example]) -> list[tuple[int, tuple[str, ...]]]:
    """Equal for rows that have the same story and the same endings, in any order."""
    groups = story_groups(rows)
    return [(group, tuple(sorted(map(wording, row["endings"])))) for group, row in zip(groups, rows, strict=True)]


def membership(groups: np.ndarray) -> sparse.csr_matrix:
    """(groups, members): 1 where a member is in a group."""
    return sparse.csr_matrix((np.ones(len(groups)), (groups, np.arange(len(groups)))))


def _links(rows: Sequence[Example], stories: np.ndarray) -> np.ndarray:
    """A number for each ending, equal for those with the same wording, except for stock endings.

    A stock ending, such as a "None of these" that is never right, leans beyond chance over many stories. That is a cue
    to be learnt and reported, and no leak, so each of its lines gets a number of its own.
    """
    numbers: dict[str, int] = {}
    texts = np.array([numbers.setdefault(wording(text), len(numbers)) for row in rows for text in row["endings"]])
    sizes = np.array([len(row["endings"]) for row in rows])
    _, once = np.unique([texts, stories.repeat(sizes)], axis=1, return_index=True)
    seen = np.bincount(texts[once])
    right, expected = (np.bincount(texts[once], each[once]) for each in (right_endings(rows), 1 / sizes.repeat(sizes)))
    tail = np.minimum(binom.cdf(right, seen, expected / seen), binom.sf(right - 1, seen, expected / seen))
    common = seen >= MIN_OCCURRENCES
    stock = common & (2 * tail * common.sum() < ALPHA)
    return np.where(stock[texts], len(numbers) + np.arange(len(texts)), texts)


def _features(ending: str) -> dict[str, int]:
    return dict.fromkeys((f"{WORD}:{word}" for word in words(ending)), 1) | style_features(ending)


def _small(counts: sparse.csr_matrix) -> sparse.csr_matrix:
    return sparse.csr_matrix(counts.minimum(np.iinfo(np.uint16).max), dtype=np.uint16)


def _count_features(endings: Sequence[str]) -> tuple[sparse.csr_matrix, list[str]]:
    """The counts of the features that are common enough to learn from or to test, and their names."""
    order = np.random.default_rng(0).permutation(len(endings))
    first, *rest = np.array_split(order, -(-sum(map(len, endings)) // SAMPLE_CHARACTERS))
    vectorizer = DictVectorizer(dtype=np.float32)
    counts = sparse.csr_matrix(vectorizer.fit_transform(_features(endings[at]) for at in first))
    common = (np.asarray(counts.sum(axis=0)).ravel() >= MIN_OCCURRENCES) | (np.arange(counts.shape[1]) == 0)
    vectorizer.restrict(common)
    parts = [_small(counts[:, common])]
    parts += (_small(sparse.csr_matrix(vectorizer.transform(_features(endings[at]) for at in part))) for part in rest)
    counts, parts = sparse.vstack(parts, format="csr"), []
    return counts[np.argsort(order)], vectorizer.feature_names_


@dataclass(frozen=True)
class Endings:
    rows: Sequence[Example]
    #: (endings, names): how often an ending has each style feature, and whether it has each plain word.
    counts: sparse.csr_matrix
    names: list[str]
    #: (rows,): equal for rows that tell the same story.
    stories: np.ndarray
    #: (endings,): equal for an ending that recurs.
    links: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[Example]) -> Self:
        counts, names = _count_features([ending for row in rows for ending in row["endings"]])
        stories = np.array(story_groups(rows))
        return cls(rows, counts, names, stories, _links(rows, stories))

    @cached_property
    def style_columns(self) -> np.ndarray:
        """What the classifier learns from."""
        return np.flatnonzero([not name.startswith(WORD) for name in self.names])

    @cached_property
    def tested_columns(self) -> np.ndarray:
        """The features that enough endings have for a test."""
        return np.flatnonzero((self.counts.getnnz(axis=0) >= MIN_OCCURRENCES) & [n != LENGTH for n in self.names])

    def present(self, columns: Sequence[int] | np.ndarray) -> sparse.csr_matrix:
        """(endings, columns): whether an ending has a feature."""
        return self.counts[:, columns].astype(bool, copy=False)

    @property
    def story_count(self) -> int:
        return len(np.unique(self.stories))

    @cached_property
    def sizes(self) -> np.ndarray:
        """(rows,): the number of endings."""
        return np.array([len(row["endings"]) for row in self.rows])

    @cached_property
    def starts(self) -> np.ndarray:
        """(rows,): the line of the first ending."""
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def owners(self) -> np.ndarray:
        """(endings,): the row."""
        return np.repeat(np.arange(len(self.rows)), self.sizes)

    @cached_property
    def right(self) -> np.ndarray:
        """(endings,): whether it is its row's answer."""
        return right_endings(self.rows)

    @cached_property
    def surprise(self) -> np.ndarray:
        """(endings,): whether it is right, less its chance of being so."""
        return self.right - 1 / self.sizes[self.owners]

    @cached_property
    def distinct(self) -> np.ndarray:
        """(rows,): false for a row that repeats an earlier one, and so is no further evidence of anything."""
        first: dict[object, int] = {}
        return np.array([first.setdefault(key, at) == at for at, key in enumerate(row_identities(self.rows))])

    def picks(self, scores: np.ndarray) -> np.ndarray:
        """(endings,): the credit that its row would earn from these scores if it were the answer."""
        best = np.maximum.reduceat(scores, self.starts)[self.owners]
        top = np.isclose(scores, best, rtol=TIE_TOLERANCE, atol=0)
        return top / np.bincount(self.owners, top)[self.owners]

    def accuracy(self, scores: np.ndarray) -> Accuracy:
        picked, n = self.picks(scores), len(self.rows)
        credit, ties = float(picked[self.right].sum()), n - int((picked == 1).sum())
        low, high = wilson_interval(credit, n)
        return {"accuracy": credit / n, "ci_low": low, "ci_high": high, "n": n, "ties": ties}

    def keep(self, kept: np.ndarray) -> Self:
        """The table of the rows where `kept` is true."""
        if kept.all():
            return self
        lines = kept[self.owners]
        rows = [row for row, wanted in zip(self.rows, kept, strict=True) if wanted]
        return type(self)(rows, self.counts[lines], self.names, self.stories[kept], self.links[lines])
