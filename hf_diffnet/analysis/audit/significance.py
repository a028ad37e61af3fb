"""Whether a property of endings leans towards the right or the wrong ones more than luck allows.

Thousands of properties are tried, and many go together. Each is therefore compared with the strongest lean that *any*
of them shows when the answers are drawn at random (Westfall and Young's maximum test).
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...statistics import ALPHA
from .endings import Endings

DRAWS = 1000
DRAWS_AT_ONCE = 100
# An audit tests two families, the shortcuts and the features. Each gets an equal share of the false alarms.
FAMILIES = 2


class Significance(NamedTuple):
    #: (properties,): standard deviations from chance, positive towards the right endings.
    z: np.ndarray
    #: (properties,): corrected for everything that the audit tries.
    p_values: np.ndarray

    @property
    def found(self) -> np.ndarray:
        return self.p_values < ALPHA


def maximum_test(
    table: Endings, values: sparse.spmatrix, seed: int, inflation: np.ndarray | float = 1.0
) -> Significance:
    """Test each column of `values`, (endings, properties). `inflation` multiplies a column's variance by chance."""
    if not values.shape[1]:
        return Significance(np.empty(0), np.empty(0))
    values = sparse.csr_matrix(sparse.diags(table.distinct[table.owners].astype(float)) @ values)
    share = 1 / table.sizes[table.owners]
    means = sparse.csr_matrix((share, (table.owners, np.arange(len(share))))) @ values  # (rows, properties)
    expected = share @ values
    variance = share @ values.power(2) - np.asarray(means.power(2).sum(axis=0)).ravel()
    spread = np.sqrt(np.where(variance > 1e-9, variance, np.inf))  # a property that never differs within a row gets 0
    z = (table.right @ values - expected) / spread / np.sqrt(inflation)

    rng = np.random.default_rng(seed)
    strongest = []
    for _ in range(DRAWS // DRAWS_AT_ONCE):
        picks = table.starts + rng.integers(table.sizes, size=(DRAWS_AT_ONCE, len(table.sizes)))
        answers = np.zeros((len(share), DRAWS_AT_ONCE))
        answers[picks, np.arange(DRAWS_AT_ONCE)[:, None]] = 1
        strongest.append(np.abs(((values.T @ answers).T - expected) / spread).max(axis=1))
    as_strong = DRAWS - np.searchsorted(np.sort(np.concatenate(strongest)), np.abs(z) - 1e-9)
    return Significance(z, np.minimum(FAMILIES * (as_strong + 1) / (DRAWS + 1), 1.0))
