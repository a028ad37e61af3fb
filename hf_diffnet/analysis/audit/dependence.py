"""Rows that share a story or an ending are not separate evidence: folds and variances that allow for them."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ...data.overlap import folds
from .endings import Endings, membership


def _shared(table: Endings) -> sparse.csr_matrix:
    """(stories and endings, rows): 1 where a row has it."""
    endings = membership(table.links) @ membership(table.owners).T
    return sparse.vstack([membership(table.stories), endings > 0], format="csr", dtype=float)


def linked_folds(table: Endings, k: int, seed: int) -> list[list[int]]:
    """The rows of `k` folds. Rows that a chain of shared stories or endings joins stay together, if they fit in a fold.

    Borrowed endings can chain nearly all the rows. Such a group is split by story, so an ending may be in two folds.
    """
    shared, n = _shared(table), len(table.rows)
    groups = connected_components(sparse.bmat([[None, shared.T], [shared, None]]))[1][:n]
    groups = np.where(np.bincount(groups)[groups] > n / k, -1 - table.stories, groups)
    groups = groups if len(np.unique(groups)) >= k else table.stories
    return folds([{"story": str(group)} for group in groups - groups.min()], k, seed)


def text_inflation(table: Endings) -> float:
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
    shared, leads = _shared(table)[:, table.distinct], leads[table.distinct]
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
