"""Ways to answer without understanding the story: three simple rules, the style classifier, and giveaway words."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from ...baselines.style import C_CANDIDATES, MIN_OCCURRENCES, StyleClassifier, fit_weights
from ...baselines.style_features import CHARACTERS, PATTERN
from ...data.examples import Example
from ...data.overlap import folds, story_groups
from ...data.text import words
from ...statistics import credits, winners
from .endings import WORD, Endings
from .significance import Significance, maximum_test

FOLDS = 5
# The middle of the UW system's range. Choosing among its values on the audited rows would flatter the result.
FIXED_C = 0.01
TRAINED, CROSS_VALIDATED = "trained", "cross_validated"
# In cross-validation two rows each help to predict the other, so a lucky likeness between them is counted twice.
CROSS_VALIDATION_INFLATION = 2.0

#: Each shortcut's score for every line of an `Endings` table.
Scores = Mapping[str, np.ndarray]


def _shared_words(row: Example) -> list[int]:
    story = set(words(" ".join(row["story"])))
    return [len(story.intersection(words(ending))) for ending in row["endings"]]


RULES: dict[str, Callable[[Example], Sequence[int]]] = {
    "first": lambda row: [at == 0 for at in range(len(row["endings"]))],
    "longest": lambda row: [len(ending) for ending in row["endings"]],
    "most_shared_words": _shared_words,
}


def rule_scores(rows: Sequence[Example]) -> dict[str, np.ndarray]:
    return {name: np.array([score for row in rows for score in rule(row)], dtype=float) for name, rule in RULES.items()}


def count_stories(rows: Sequence[Example]) -> int:
    return len(set(story_groups(rows)))


def out_of_fold_scores(table: Endings, seed: int, c: float = FIXED_C) -> np.ndarray:
    """Each ending's score from a style classifier that saw no row with its story."""
    scores = np.zeros(len(table.owners))
    for fold in folds(table.rows, FOLDS, seed):
        held_out = np.isin(table.owners, fold)
        scores[held_out] = table.counts[held_out] @ fit_weights(table.counts[~held_out], table.right[~held_out], c)
    return scores


def train_classifier(train: Sequence[Example], seed: int) -> StyleClassifier:
    """The style classifier, with the C that does best in cross-validation within `train`."""
    if count_stories(train) < FOLDS:
        return StyleClassifier.fit(train, c=FIXED_C)
    table, labels = Endings.of(train), [row["label"] for row in train]
    c = max(C_CANDIDATES, key=lambda c: credits(table.by_row(out_of_fold_scores(table, seed, c)), labels).sum())
    return StyleClassifier.fit(train, c=c)


def picks(table: Endings, scores: np.ndarray) -> np.ndarray:
    """For each ending, the credit that its row would earn if it were the answer."""
    picked = np.zeros(len(scores))
    for start, row in zip(table.starts, table.by_row(scores), strict=True):
        best = winners(row)
        picked[start + np.array(best)] = 1 / len(best)
    return picked


def shortcut_significance(table: Endings, scores: Scores, seed: int) -> Significance:
    """How far each shortcut is from chance. One that is reliably wrong gives the answer away as well."""
    picked = sparse.csr_matrix(np.column_stack([picks(table, values) for values in scores.values()]))
    inflation = np.array([CROSS_VALIDATION_INFLATION if name == CROSS_VALIDATED else 1.0 for name in scores])
    return maximum_test(table, picked, seed, inflation)


LISTED_EACH_SIDE = 10
# Features count as one finding when they share this much of the endings that have either, as a word and its letters do.
SAME_FINDING = 0.6
PLAINEST_FIRST = (WORD, PATTERN, CHARACTERS)


def feature_significance(table: Endings, seed: int) -> tuple[np.ndarray, Significance]:
    """The columns of `table.present` that are common enough to test, and how each leans."""
    columns = np.flatnonzero(table.present.getnnz(axis=0) >= MIN_OCCURRENCES)
    return columns, maximum_test(table, table.present[:, columns], seed)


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
    columns, tested = feature_significance(table, seed)
    listed = []
    for sign in (1, -1):
        side = np.flatnonzero(tested.found & (sign * tested.z > 0))
        listed += side[_strongest_findings(table, columns[side], sign * tested.z[side])].tolist()
    listed.sort(key=lambda at: -abs(tested.z[at]))
    return {
        "features_tried": len(columns),
        "features_found": int(tested.found.sum()),
        "features": [_describe(table, columns[at], tested.z[at], tested.p_values[at]) for at in listed],
    }
