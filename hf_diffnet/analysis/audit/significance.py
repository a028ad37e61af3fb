"""Whether a property of endings leans towards the right or the wrong ones more than luck allows.

Thousands of properties are tried, and many go together. Each is therefore compared with the strongest lean that *any*
of them shows when the answers are drawn at random (Westfall and Young's maximum test).

Those draws treat each row on its own. Where rows share stories or endings, the observed lean is first scaled down by as
much as that widens its luck. It is never scaled up.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...statistics import ALPHA
from .endings import Endings, membership

DRAWS = 1000
DRAWS_AT_ONCE = 100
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
        return (
            weights @ values.power(2) - 2 * mean * ((weights * rows_each) @ values) + mean**2 * (weights @ rows_each**2)
        )

    # Unrelated rows would give a group the sum of their squares, less the part that taking away the mean removes.
    return squares(shared @ leads, sizes, np.ones(len(sizes))) - squares(leads, np.ones(n), (1 - sizes / n) @ shared)


def _lean(table: Endings, values: sparse.csr_matrix, seed: int, of_text: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's z, and the strongest of any column in each draw. One seed gives the same draws for all columns."""
    binary = values.dtype == bool
    values = sparse.csr_matrix(sparse.diags(table.distinct[table.owners].astype(float)) @ values)
    share = 1 / table.sizes[table.owners]
    means = sparse.csr_matrix((share, (table.owners, np.arange(len(share))))) @ values  # (rows, properties)
    expected = share @ values
    variance = share @ values.power(2) - np.asarray(means.power(2).sum(axis=0)).ravel()
    spread = np.sqrt(np.where(variance > 1e-9, variance, np.inf))  # a property that never differs within a row gets 0
    leads = membership(table.owners) @ sparse.diags(table.surprise) @ values  # (rows, properties)
    # The first estimate sees one much-repeated story or ending. The second sees a property that recurring endings lack.
    clustered = 1 + shared_covariance(table, leads) / spread**2
    inflation = np.maximum(clustered, np.where(of_text, _text_inflation(table), 1))
    z = table.surprise @ values / spread / np.sqrt(np.maximum(inflation, 1))

    # Counting in the narrowest integers that can hold a total is exact, and several times as fast as in floats.
    dtype = np.min_scalar_type(len(table.rows)) if binary else float
    by_property, rng, strongest = sparse.csr_matrix(values.T, dtype=dtype), np.random.default_rng(seed), []
    for _ in range(DRAWS // DRAWS_AT_ONCE):
        picks = table.starts + rng.integers(table.sizes, size=(DRAWS_AT_ONCE, len(table.sizes)))
        answers = np.zeros((len(share), DRAWS_AT_ONCE), dtype)
        answers[picks, np.arange(DRAWS_AT_ONCE)[:, None]] = 1
        leans = by_property @ answers - expected[:, None]  # (properties, draws)
        leans /= spread[:, None]
        strongest.append(np.maximum(leans.max(axis=0), -leans.min(axis=0)))
    return z, np.concatenate(strongest)


def maximum_test(
    table: Endings,
    values: sparse.csr_matrix,
    seed: int,
    *,
    of_text: np.ndarray | bool = True,
    learnt: np.ndarray | bool = False,
) -> Significance:
    """Test each column of `values`, (endings, properties). Each of the flags is for all the columns, or for each.

    `of_text`: it follows from what the endings say, so a recurring ending brings the same luck again.
    `learnt`: it comes from the answers of the table's other rows. Then it counts only above chance: below, it shows
    that like endings have opposite answers, which is how a set is balanced.
    """
    if not values.shape[1]:
        return Significance(np.empty(0), np.empty(0))
    blocks = values.getnnz(axis=0).cumsum() // VALUES_AT_ONCE
    of_text, learnt = (np.broadcast_to(flags, blocks.shape) for flags in (of_text, learnt))
    leans = [_lean(table, values[:, own], seed, of_text[own]) for own in (blocks == at for at in np.unique(blocks))]
    z = np.concatenate([z for z, _ in leans]) / np.sqrt(np.where(learnt, LEARNT_INFLATION, 1))
    strongest = np.max([strongest for _, strongest in leans], axis=0)
    strength = np.where(learnt, z, np.abs(z))
    as_strong = DRAWS - np.searchsorted(np.sort(strongest), strength - 1e-9)
    return Significance(z, np.minimum(FAMILIES * (as_strong + 1) / (DRAWS + 1), 1.0))
