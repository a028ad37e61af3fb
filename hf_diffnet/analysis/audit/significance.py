"""Whether a property of endings leans towards the right or the wrong ones more than luck allows.

Thousands of properties are tried, and many go together. Each is therefore compared with the strongest lean that *any*
of them shows when the answers are drawn at random (Westfall and Young's maximum test).

Those draws treat each row on its own. Where rows share stories or endings, the observed lean is first scaled down by as
much as that widens its luck. It is never scaled up.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...statistics import ALPHA
from .endings import Endings, membership

DRAWS = 1000
DRAWS_AT_ONCE = 100
# The leans of this many properties, in those draws, stay in the processor's cache.
PROPERTIES_AT_ONCE = 1000
# A test makes several copies of its values, so it takes about this many at a time.
VALUES_AT_ONCE = 4_000_000
# An audit tests two families, the shortcuts and the features. Each gets an equal share of the false alarms.
FAMILIES = 2
# In cross-validation two rows each help to predict the other, so a lucky likeness between them is counted twice.
LEARNT_INFLATION = 2.0


class Significance(NamedTuple):
    #: (properties,): standard deviations from chance, positive towards the right endings.
    z: np.ndarray
    #: (properties,): corrected for everything that the audit tries.
    p_values: np.ndarray

    @property
    def found(self) -> np.ndarray:
        return self.p_values < ALPHA


def _squared(values: sparse.csr_matrix) -> sparse.csr_matrix:
    """`power(2)` would first sort each line."""
    return sparse.csr_matrix((values.data**2, values.indices, values.indptr), values.shape)


def _text_inflation(table: Endings) -> float:
    """How many times wider the luck of a property of the text is, because the same texts are drawn again.

    An ending that is wrong three times is one draw with three times the weight. One that is right once and wrong once
    has none.
    """
    surprise = table.surprise * table.distinct[table.owners]
    return float((np.bincount(table.links, surprise) ** 2).sum() / (surprise**2).sum())


def shared_covariance(table: Endings, leads: sparse.csr_matrix) -> np.ndarray:
    """For each column of `leads`, (rows, properties), the summed covariance of rows that share a story or an ending.

    This is the cross term of a cluster-robust variance. It is taken about the mean, so a real cue doesn't add to it.
    """
    shared, leads = table.shared[:, table.distinct], leads[table.distinct]
    shared = shared[shared.getnnz(axis=1) > 1]
    n, sizes = leads.shape[0], shared.getnnz(axis=1).astype(float)
    mean = np.ones(n) @ leads / n

    def squares(values: sparse.csr_matrix, rows_each: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The weighted sum of (values - rows_each * mean) squared, without making `values` dense."""
        crossed = (weights * rows_each) @ values
        return weights @ _squared(values) - 2 * mean * crossed + mean**2 * (weights @ rows_each**2)

    # Unrelated rows would give a group the sum of their squares, less the part that taking away the mean removes.
    return squares(shared @ leads, sizes, np.ones(len(sizes))) - squares(leads, np.ones(n), (1 - sizes / n) @ shared)


def _lean(table: Endings, values: sparse.csr_matrix, of_text: np.ndarray) -> np.ndarray:
    """(3, properties): each column's z, and the mean and standard deviation of its total over random answers."""
    values, distinct = values.astype(float), table.distinct[table.owners]
    share, surprise, by_row = distinct / table.sizes[table.owners], distinct * table.surprise, membership(table.owners)
    means, leads = (by_row @ sparse.diags(weights) @ values for weights in (share, surprise))  # (rows, properties)
    variance = share @ _squared(values) - np.ones(len(table.rows)) @ _squared(means)
    spread = np.sqrt(np.where(variance > 1e-9, variance, np.inf))  # a property that never differs within a row gets 0
    # The first estimate sees one much-repeated story or ending. The second sees a property that recurring endings lack.
    clustered = 1 + shared_covariance(table, leads) / spread**2
    inflation = np.maximum(clustered, np.where(of_text, _text_inflation(table), 1))
    return np.stack([surprise @ values / spread / np.sqrt(np.maximum(inflation, 1)), share @ values, spread])


def _luck(
    table: Endings, values: sparse.csr_matrix, mean: np.ndarray, spread: np.ndarray, seed: int
) -> Iterator[np.ndarray]:
    """The strongest lean of any column in each draw, for `DRAWS_AT_ONCE` draws at a time."""
    # Counting in the narrowest integers that can hold a total is exact, and several times as fast as in floats.
    dtype = np.min_scalar_type(len(table.rows)) if values.dtype == bool else float
    by_property, rng = values.T.tocsr().astype(dtype), np.random.default_rng(seed)
    parts = [slice(start, start + PROPERTIES_AT_ONCE) for start in range(0, len(mean), PROPERTIES_AT_ONCE)]
    answers = np.empty((len(table.owners), DRAWS_AT_ONCE), dtype)
    for _ in range(DRAWS // DRAWS_AT_ONCE):
        picks = table.starts + rng.integers(table.sizes, size=(DRAWS_AT_ONCE, len(table.sizes)))
        answers.fill(0)
        answers[picks.T, np.arange(DRAWS_AT_ONCE)] = table.distinct[:, None]
        totals = by_property @ answers  # (properties, draws)
        yield np.max([(abs(totals[own] - mean[own, None]) / spread[own, None]).max(axis=0) for own in parts], axis=0)


def maximum_test(
    table: Endings,
    values: sparse.csr_matrix,
    seed: int,
    *,
    of_text: np.ndarray | bool = True,
    learnt: np.ndarray | bool = False,
    stop_early: bool = False,
) -> Significance:
    """Test each column of `values`, (endings, properties). Each of the flags is for all the columns, or for each.

    `of_text`: it follows from what the endings say, so a recurring ending brings the same luck again.
    `learnt`: it comes from the answers of the table's other rows. Then it counts only above chance: below, it shows
    that like endings have opposite answers, which is how a set is balanced.
    With `stop_early`, the draws end once no column can be found any more, and then each p-value is 1.
    """
    if not values.shape[1]:
        return Significance(np.empty(0), np.empty(0))
    blocks = values.getnnz(axis=0).cumsum() // VALUES_AT_ONCE
    of_text, learnt = (np.broadcast_to(flags, blocks.shape) for flags in (of_text, learnt))
    z, mean, spread = np.hstack(
        [_lean(table, values[:, blocks == at], of_text[blocks == at]) for at in np.unique(blocks)]
    )
    z = z / np.sqrt(np.where(learnt, LEARNT_INFLATION, 1))
    strength, as_strong = np.where(learnt, z, np.abs(z)), np.ones(len(z))
    for strongest in _luck(table, values, mean, spread, seed):
        as_strong += len(strongest) - np.searchsorted(np.sort(strongest) + 1e-9, strength)
        p_values = np.minimum(FAMILIES * as_strong / (DRAWS + 1), 1.0)
        if stop_early and p_values.min() >= ALPHA:
            return Significance(z, np.ones(len(z)))
    return Significance(z, p_values)
