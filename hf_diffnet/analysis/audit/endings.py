"""A data set as one table with a line for each ending, so that an audit can refit and reshuffle it cheaply."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.stats import binom
from sklearn.feature_extraction import DictVectorizer

from ...baselines.style import MIN_OCCURRENCES, count_features, right_endings
from ...baselines.style_features import LENGTH
from ...data.examples import Example
from ...data.overlap import story_groups
from ...data.text import wording, words
from ...statistics import ALPHA, TIE_TOLERANCE, Accuracy, wilson_interval

WORD = "word"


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


@dataclass(frozen=True)
class Endings:
    rows: Sequence[Example]
    #: (endings, style features): what the classifier learns from.
    counts: sparse.csr_matrix
    #: (endings, names): 1 where an ending has a style feature or a plain word.
    present: sparse.csr_matrix
    names: list[str]
    #: (rows,): equal for rows that tell the same story.
    stories: np.ndarray
    #: (endings,): equal for an ending that recurs.
    links: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[Example]) -> Self:
        counts, names = count_features(rows)
        patterns = [column for column, name in enumerate(names) if name != LENGTH]
        vectorizer = DictVectorizer()
        plain = vectorizer.fit_transform(
            {f"{WORD}:{word}": 1 for word in words(ending)} for row in rows for ending in row["endings"]
        )
        present = sparse.hstack([plain, counts[:, patterns] > 0], format="csr", dtype=np.float32)
        names, stories = vectorizer.feature_names_ + [names[at] for at in patterns], np.array(story_groups(rows))
        return cls(rows, counts, sparse.csr_matrix(present), names, stories, _links(rows, stories))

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
        lines = kept[self.owners]
        rows = [row for row, wanted in zip(self.rows, kept, strict=True) if wanted]
        return type(self)(
            rows, self.counts[lines], self.present[lines], self.names, self.stories[kept], self.links[lines]
        )
