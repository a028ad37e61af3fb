"""The words and patterns that mark an ending as right or wrong."""

from typing import Any

import numpy as np

from ..baselines.style import MIN_OCCURRENCES
from ..baselines.style_features import CHARACTERS, PATTERN
from .endings import WORD, Endings
from .leaning import Leaning, measure_leaning

LISTED_EACH_SIDE = 10
# Features count as one finding when they share this much of the endings that have either, as a word and its letters do.
SAME_FINDING = 0.6
PLAINEST_FIRST = (WORD, PATTERN, CHARACTERS)


def feature_leaning(table: Endings, seed: int) -> tuple[np.ndarray, Leaning]:
    """The columns of `table.present` that are common enough to test, and how each leans."""
    columns = np.flatnonzero(table.present.getnnz(axis=0) >= MIN_OCCURRENCES)
    return columns, measure_leaning(table, table.present[:, columns], seed)


def _strongest_findings(table: Endings, columns: np.ndarray, strength: np.ndarray) -> list[int]:
    """Positions in `columns`: for each of the strongest findings, its plainest feature."""
    present = table.present[:, columns].tocsc()
    occurrences = present.getnnz(axis=0)
    plainness = [PLAINEST_FIRST.index(table.names[column].partition(":")[0]) for column in columns]
    waiting = np.ones(len(columns), dtype=bool)
    chosen: list[int] = []
    while waiting.any() and len(chosen) < LISTED_EACH_SIDE:
        best = int(np.argmax(np.where(waiting, strength, -np.inf)))
        shared = (present.T @ present[:, [best]]).toarray().ravel()
        alike = waiting & (shared >= SAME_FINDING * (occurrences + occurrences[best] - shared))
        chosen.append(min(np.flatnonzero(alike).tolist(), key=lambda at: (plainness[at], -strength[at])))
        waiting &= ~alike
    return chosen


def _describe(table: Endings, column: int, z: float, p_value: float) -> dict[str, Any]:
    kind, _, text = table.names[column].partition(":")
    has = table.present[:, [column]].toarray().ravel() > 0
    line = np.flatnonzero(has & (table.right == (z > 0)))[0]
    owner = table.owners[line]
    return {
        "feature": text,
        "kind": kind,
        "marks": "right" if z > 0 else "wrong",
        "in_right": float(has[table.right].mean()),
        "in_wrong": float(has[~table.right].mean()),
        "z": float(z),
        "p_value": float(p_value),
        "example_id": table.rows[owner]["id"],
        "example": table.rows[owner]["endings"][line - table.starts[owner]],
    }


def find_giveaways(table: Endings, seed: int) -> dict[str, Any]:
    """How many features were tried and how many lean beyond chance, and the strongest of those, strongest first."""
    columns, leaning = feature_leaning(table, seed)
    listed = []
    for sign in (1, -1):
        side = np.flatnonzero(leaning.found & (sign * leaning.z > 0))
        listed += side[_strongest_findings(table, columns[side], sign * leaning.z[side])].tolist()
    listed.sort(key=lambda at: -abs(leaning.z[at]))
    return {
        "features_tried": len(columns),
        "features_found": int(leaning.found.sum()),
        "features": [_describe(table, columns[at], leaning.z[at], leaning.p_values[at]) for at in listed],
    }
