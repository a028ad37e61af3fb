"""A data set as one table with a line for each ending, so that an audit can refit and reshuffle it cheaply."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.feature_extraction import DictVectorizer

from ...baselines.style import count_features, right_endings
from ...baselines.style_features import LENGTH
from ...data.examples import Example
from ...data.overlap import story_groups
from ...data.text import wording, words

WORD = "word"


def row_identities(rows: Sequence[Example]) -> list[tuple[int, tuple[str, ...]]]:
    """Equal for rows that have the same story and the same endings, in any order."""
    groups = story_groups(rows)
    return [(group, tuple(sorted(map(wording, row["endings"])))) for group, row in zip(groups, rows, strict=True)]


@dataclass(frozen=True)
class Endings:
    rows: Sequence[Example]
    #: (endings, style features): what the classifier learns from.
    counts: sparse.csr_matrix
    #: (endings, names): 1 where an ending has a style feature or a plain word.
    present: sparse.csr_matrix
    names: list[str]

    @classmethod
    def of(cls, rows: Sequence[Example]) -> Self:
        counts, names = count_features(rows)
        patterns = [column for column, name in enumerate(names) if name != LENGTH]
        vectorizer = DictVectorizer()
        plain = vectorizer.fit_transform(
            {f"{WORD}:{word}": 1 for word in words(ending)} for row in rows for ending in row["endings"]
        )
        present = sparse.hstack([plain, counts[:, patterns] > 0], format="csr", dtype=np.float32)
        return cls(rows, counts, sparse.csr_matrix(present), vectorizer.feature_names_ + [names[at] for at in patterns])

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
    def distinct(self) -> np.ndarray:
        """(rows,): false for a row that repeats an earlier one, and so is no further evidence of anything."""
        first: dict[object, int] = {}
        return np.array([first.setdefault(key, at) == at for at, key in enumerate(row_identities(self.rows))])

    def by_row(self, values: np.ndarray) -> list[list[float]]:
        return [part.tolist() for part in np.split(values, self.starts[1:])]

    def keep(self, kept: np.ndarray) -> Self:
        """The table of the rows where `kept` is true."""
        lines = kept[self.owners]
        rows = [row for row, wanted in zip(self.rows, kept, strict=True) if wanted]
        return replace(self, rows=rows, counts=self.counts[lines], present=self.present[lines])
