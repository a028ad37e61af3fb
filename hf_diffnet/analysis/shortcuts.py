"""Ways to answer without understanding the story: the style classifier and three simple rules."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from scipy import sparse

from ..baselines.style import C_CANDIDATES, StyleClassifier, fit_weights
from ..data.examples import Example
from ..data.overlap import folds, story_groups
from .endings import Endings
from .leaning import Leaning, measure_leaning
from .statistics import credits, winners
from .words import words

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


def shortcut_leaning(table: Endings, scores: Scores, seed: int) -> Leaning:
    """How far each shortcut is from chance. One that is reliably wrong gives the answer away as well."""
    picked = sparse.csr_matrix(np.column_stack([picks(table, values) for values in scores.values()]))
    inflation = np.array([CROSS_VALIDATION_INFLATION if name == CROSS_VALIDATED else 1.0 for name in scores])
    return measure_leaning(table, picked, seed, inflation)
