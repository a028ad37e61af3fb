"""Ways to answer without understanding the story: the style classifier and giveaway words, and their tests."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from ...baselines.style import C_CANDIDATES, fit_weights
from ...baselines.style_features import CHARACTERS, PATTERN
from .dependence import linked_folds
from .endings import WORD, Endings
from .rules import RECURRING, is_position
from .significance import Significance, maximum_test

FOLDS = 5
# The middle of the UW system's range. Choosing among its values on the audited rows would flatter the result.
FIXED_C = 0.01
TRAINED, CROSS_VALIDATED = "trained", "cross_validated"
# The shortcuts that learn from the audited rows' own answers.
LEARNT = (CROSS_VALIDATED, RECURRING)
# The classifier learns from a random part of the rows if they hold more features than this, counted in each ending.
MOST_LEARNT = 10_000_000

#: Each shortcut's score for every line of an `Endings` table.
Scores = Mapping[str, np.ndarray]


def _weights(table: Endings, lines: np.ndarray, c: float) -> np.ndarray:
    """The style classifier's weights, from the endings where `lines` is true."""
    share = MOST_LEARNT / max(1, np.diff(table.counts.indptr)[lines].sum())
    lines = lines & (np.random.default_rng(0).random(len(table.rows)) < share)[table.owners]
    weights, style = np.zeros(len(table.names)), table.style_columns
    if len(np.unique(table.right[lines])) > 1:
        weights[style] = fit_weights(table.counts[lines][:, style].astype(float), table.right[lines], c)
    return weights


def out_of_fold_scores(table: Endings, seed: int, c: float = FIXED_C) -> np.ndarray:
    """Each ending's score from a style classifier that saw neither its story nor any ending of its row."""
    scores = np.zeros(len(table.owners))
    for fold in linked_folds(table, FOLDS, seed):
        held_out = np.isin(table.owners, fold)
        scores[held_out] = table.counts[held_out] @ _weights(table, ~np.isin(table.links, table.links[held_out]), c)
    return scores


def trained_scores(table: Endings, train: Endings, seed: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Each ending's score from a style classifier that learnt from `train`, its fair score, and the best C in `train`.

    Both are parts of one table. The classifier doesn't see an ending of `table` that `train` gives to another story.
    Where the two share stories, a fair score comes from a classifier that saw none of its own fold's.
    """
    c = FIXED_C
    if train.story_count >= FOLDS:
        c = max(C_CANDIDATES, key=lambda c: train.accuracy(out_of_fold_scores(train, seed, c))["accuracy"])
    shared = np.isin(train.stories, table.stories)
    lines = ~np.isin(train.links, table.links) | shared[train.owners]
    scores = table.counts @ _weights(train, lines, c)
    if not shared.any():
        return scores, scores, c
    fair = np.zeros(len(scores))
    for fold in linked_folds(table, FOLDS, seed) if table.story_count >= FOLDS else [list(range(len(table.rows)))]:
        held_out = np.isin(table.owners, fold)
        seen = np.isin(train.links, table.links[held_out]) | np.isin(train.stories, table.stories[fold])[train.owners]
        fair[held_out] = table.counts[held_out] @ _weights(train, lines & ~seen, c)
    return scores, fair, c


def shortcut_significance(table: Endings, scores: Scores, seed: int, learnt: Sequence[str] = LEARNT) -> Significance:
    """How far each shortcut is from chance. A fixed one that is reliably wrong gives the answer away as well."""
    tie = 1 / table.sizes[table.owners]
    # A row in which all the endings tie is no evidence, and leaving it out keeps the matrix sparse.
    columns = (np.where(picked == tie, 0, picked) for picked in map(table.picks, scores.values()))
    return maximum_test(
        table,
        sparse.vstack([sparse.csr_matrix(column) for column in columns]).T.tocsr(),
        seed,
        of_text=np.array([not is_position(name) and name != RECURRING for name in scores]),
        learnt=np.array([name in learnt for name in scores]),
    )


LISTED_EACH_SIDE = 10
# Features count as one finding when they share this much of the endings that have either, as a word and its letters do.
SAME_FINDING = 0.6
PLAINEST_FIRST = (WORD, PATTERN, CHARACTERS)


def feature_significance(table: Endings, seed: int) -> tuple[np.ndarray, Significance]:
    """The columns of `table.counts` that are common enough to test, and how each leans."""
    return table.tested_columns, maximum_test(table, table.present(table.tested_columns), seed)


def _strongest_findings(table: Endings, columns: np.ndarray, strength: np.ndarray) -> list[int]:
    """Positions in `columns`: for each of the strongest findings, its plainest feature."""
    present = table.present(columns)
    occurrences = present.getnnz(axis=0)
    plainness = [PLAINEST_FIRST.index(table.names[column].partition(":")[0]) for column in columns]
    waiting = np.ones(len(columns), dtype=bool)
    chosen: list[int] = []
    while waiting.any() and len(chosen) < LISTED_EACH_SIDE:
        best = int(np.argmax(np.where(waiting, strength, -np.inf)))
        shared = present[present[:, [best]].toarray().ravel()].getnnz(axis=0)
        alike = waiting & (shared >= SAME_FINDING * (occurrences + occurrences[best] - shared))
        chosen.append(min(np.flatnonzero(alike).tolist(), key=lambda at: (plainness[at], -strength[at])))
        waiting &= ~alike
    return chosen


def _describe(table: Endings, column: int, z: float, p_value: float) -> dict[str, Any]:
    kind, _, text = table.names[column].partition(":")
    has = table.present([column]).toarray().ravel()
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
