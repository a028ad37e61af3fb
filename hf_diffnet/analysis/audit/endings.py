"""A data set as one table with a line for each ending, so that an audit can refit and reshuffle it cheaply."""

from bisect import bisect_left
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np
from pandas import factorize
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.stats import binom

from ...baselines.style import MIN_OCCURRENCES, right_endings
from ...baselines.style_features import (
    BARE_START,
    CHARACTER_GRAM,
    CHARACTERS,
    LENGTH,
    LONGEST_PATTERN,
    PATTERN,
    style_view,
)
from ...data.examples import Example
from ...data.overlap import folds, is_generic, story_groups
from ...data.text import wording, words
from ...statistics import ALPHA, TIE_TOLERANCE, Accuracy, wilson_interval

WORD = "word"
# Past this many characters of endings, the features are those that are common in a random part of this size.
SAMPLE_CHARACTERS = 6_000_000
# More rows than this with the same endings or question merely share a form, as rows of yes and no do.
MOST_RELATED = 10

#: Some features' names, and for each time that one occurs, its position among them and its ending's line.
Occurrences = tuple[list[str], np.ndarray, np.ndarray]


def numbered(keys: Iterable[Hashable]) -> np.ndarray:
    """A number for each key, from 0 in order of appearance, and equal for equal keys."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=int)


def is_first(keys: Iterable[Hashable]) -> np.ndarray:
    """For each key, whether no earlier one equals it."""
    numbers = numbered(keys)
    return np.diff(np.maximum.accumulate(numbers), prepend=-1) > 0


def membership(groups: np.ndarray) -> sparse.csr_matrix:
    """(groups, members): 1 where a member is in a group."""
    return sparse.csr_matrix((np.ones(len(groups)), (groups, np.arange(len(groups)))))


def _links(rows: Sequence[Example], stories: np.ndarray, texts: np.ndarray) -> np.ndarray:
    """A number for each ending, equal for those with the same wording, except for stock endings.

    A stock ending, such as a "None of these" that is never right, leans beyond chance over many stories. That is a cue
    to be learnt and reported, and no leak, so each of its lines gets a number of its own.
    """
    sizes = np.array([len(row["endings"]) for row in rows])
    once = is_first(zip(texts.tolist(), stories.repeat(sizes).tolist(), strict=True))
    seen = np.bincount(texts[once])
    right, expected = (np.bincount(texts[once], each[once]) for each in (right_endings(rows), 1 / sizes.repeat(sizes)))
    tail = np.minimum(binom.cdf(right, seen, expected / seen), binom.sf(right - 1, seen, expected / seen))
    common = seen >= MIN_OCCURRENCES
    stock = common & (2 * tail * common.sum() < ALPHA)
    return np.where(stock[texts], len(seen) + np.arange(len(texts)), texts)


def _runs(kind: str, texts: Sequence[Sequence[str]], sizes: range, least: int) -> Iterator[Occurrences]:
    """For each size, the runs of that many items that occur at least `least` times in the texts."""
    items, lengths = list(chain.from_iterable(texts)), list(map(len, texts))
    numbers: dict[str, int] = {item: at for at, item in enumerate(set(items))}
    ids = np.fromiter(map(numbers.__getitem__, items), np.int32)
    owners, joint = np.arange(len(texts), dtype=np.int32).repeat(lengths), "" if kind == CHARACTERS else " "
    starts, codes, ends = np.arange(len(items)), np.zeros(len(items), int), np.cumsum(lengths)[owners]
    for size in range(1, sizes.stop):  # a run's code comes from that of the run without its last item
        fits = starts + size <= ends[starts]
        starts = starts[fits]
        codes = factorize(codes[fits] * len(numbers) + ids[starts + size - 1])[0]
        if size in sizes:
            common = np.bincount(codes) >= least
            starts, codes = starts[common[codes]], (common.cumsum() - 1)[codes[common[codes]]]
            examples = np.zeros(common.sum(), int)
            examples[codes] = starts
            yield [f"{kind}:{joint.join(items[at : at + size])}" for at in examples.tolist()], codes, owners[starts]


def _count(endings: Sequence[str], names: list[str] | None) -> tuple[sparse.csr_matrix, list[str]]:
    """(endings, names): what `style_features` counts, and 1 for each word. The default names are the common ones."""
    (texts, marks), least = zip(*map(style_view, endings), strict=True), 1 if names else MIN_OCCURRENCES
    tokens = np.arange(len(endings)).repeat([len(own) - 1 for own in marks])
    found = [
        ([LENGTH], np.zeros_like(tokens), tokens),
        *_runs(CHARACTERS, texts, range(CHARACTER_GRAM, CHARACTER_GRAM + 1), least),
        *_runs(PATTERN, marks, range(1, LONGEST_PATTERN + 1), least),
        *_runs(WORD, [list(set(words(ending))) for ending in endings], range(1, 2), least),
    ]
    names = names or sorted({name for own, _, _ in found for name in own} - {BARE_START})
    column_of = {name: at for at, name in enumerate(names)}
    columns = np.concatenate([np.array([column_of.get(n, -1) for n in own], np.int32)[at] for own, at, _ in found])
    places = np.concatenate([owners for _, _, owners in found])[columns >= 0], columns[columns >= 0]
    # By column, each one's lines come in order, so nothing needs sorting.
    counts = sparse.csc_matrix((np.ones(len(places[0]), np.int32), places), (len(endings), len(names)))
    return counts.minimum(np.iinfo(np.uint16).max).astype(np.uint16).tocsr(), names


def _count_features(endings: Sequence[str]) -> tuple[sparse.csr_matrix, list[str]]:
    """The counts of the features that are common enough to learn from or to test, and their names."""
    order = np.random.default_rng(0).permutation(len(endings))
    first, *rest = np.array_split(order, -(-sum(map(len, endings)) // SAMPLE_CHARACTERS))
    counts, names = _count([endings[at] for at in first], None)
    parts = [counts, *(_count([endings[at] for at in part], names)[0] for part in rest)]
    return sparse.vstack(parts, format="csr")[np.argsort(order)], names


@dataclass(frozen=True)
class Endings:
    """Rows with their answers, and the features of each of their endings."""

    rows: Sequence[Example]
    #: (endings, names): how often an ending has each style feature, and whether it has each plain word.
    counts: sparse.csr_matrix
    names: list[str]
    #: (rows,): equal for rows that tell the same story.
    stories: np.ndarray
    #: (rows,): equal for rows that offer the same endings, in any order.
    menus: np.ndarray
    #: (endings,): equal for endings with the same wording.
    texts: np.ndarray
    #: (endings,): the same, except for stock endings.
    links: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[Example]) -> Self:
        counts, names = _count_features([ending for row in rows for ending in row["endings"]])
        wordings = [list(map(wording, row["endings"])) for row in rows]
        menus, texts = numbered(tuple(sorted(own)) for own in wordings), numbered(chain.from_iterable(wordings))
        groups = np.array(story_groups(rows))
        # A question that heads many rows, such as "Which of these is true?", doesn't make them one story.
        heading = (np.bincount(groups)[groups] > MOST_RELATED) & [is_generic(row["story"]) for row in rows]
        stories = numbered(zip(groups, np.where(heading, menus, -1), strict=True))
        return cls(rows, counts, names, stories, menus, texts, _links(rows, stories, texts))

    @cached_property
    def style_counts(self) -> sparse.csr_matrix:
        """What the classifier learns from. The names are sorted, so the words come last."""
        return self.counts[:, : bisect_left(self.names, WORD)]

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
        return is_first(zip(self.stories.tolist(), self.menus.tolist(), strict=True))

    @cached_property
    def mirrors(self) -> np.ndarray:
        """(rows,): equal for a few rows that balance each other: they have the same endings, and different answers."""
        answers = is_first(zip(self.menus, self.texts[self.right], strict=True))
        rows, answers = (np.bincount(self.menus, each)[self.menus] for each in (self.distinct, answers))
        mirrored = (rows > 1) & (rows <= MOST_RELATED) & (answers > 1)
        return numbered(np.where(mirrored, self.menus, -1 - np.arange(len(self.rows))))

    @cached_property
    def shared(self) -> sparse.csr_matrix:
        """(stories and endings, rows): 1 where a row has it."""
        endings = membership(self.links) @ membership(self.owners).T
        return sparse.vstack([membership(self.stories), endings > 0], format="csr", dtype=float)

    @property
    def chance(self) -> float:
        return float(np.mean(1 / self.sizes))

    def folds(self, k: int, seed: int) -> list[list[int]]:
        """The rows of `k` folds, or of one if there are too few stories.

        Rows that a chain of shared stories or endings joins stay together, if they fit in a fold. Borrowed endings can
        chain nearly all the rows. Such a group is split by story, so an ending may be in two folds.
        """
        n = len(self.rows)
        if self.story_count < k:
            return [list(range(n))]
        groups = connected_components(sparse.bmat([[None, self.shared.T], [self.shared, None]]))[1][:n]
        groups = np.where(np.bincount(groups)[groups] > n / k, -1 - self.stories, groups)
        groups = groups if len(np.unique(groups)) >= k else self.stories
        return folds(numbered(groups.tolist()).tolist(), k, seed)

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
        numbers = self.stories[kept], self.menus[kept], self.texts[lines], self.links[lines]
        return type(self)(rows, self.counts[lines], self.names, *numbers)
