"""A harder test set: drop the easiest rows, a few at a time, until nothing gives the rest away.

The classifier is cross-validated afresh on what is left after every step, and the dropping stops at chance.
Keeping only its mistakes would leave a set on which the same cues work backwards.
"""

import numpy as np

from .endings import Endings
from .giveaways import feature_leaning
from .shortcuts import CROSS_VALIDATED, RULES, Scores, count_stories, out_of_fold_scores, picks, shortcut_leaning

MIN_STORIES = 10
# A shortcut that was once beyond chance is followed until it is this many standard deviations from it.
SETTLED = 0.5
SMALLEST_STEP, LARGEST_STEP = 0.01, 0.06


def _help_given(table: Endings, values: np.ndarray) -> np.ndarray:
    """For each row, how much more of `values` its right ending has than its average one, on a common scale."""
    lead = values[table.right] - np.add.reduceat(values, table.starts) / table.sizes
    return lead / (np.sqrt(np.mean(lead**2)) or 1.0)


def hard_row_positions(table: Endings, fixed: Scores, seed: int) -> list[int]:
    """The positions of the rows to keep. None are left if fewer than `MIN_STORIES` stories would be.

    `fixed` holds the scores that don't depend on which rows are left: the rules', and a classifier's from other data.
    """
    positions = np.arange(len(table.rows))
    rng = np.random.default_rng(seed)
    watched: set[str] = set()
    while count_stories(table.rows) >= MIN_STORIES:
        scores = {**fixed, CROSS_VALIDATED: out_of_fold_scores(table, seed)}
        shortcuts = shortcut_leaning(table, scores, seed)
        columns, features = feature_leaning(table, seed)
        watched.update(name for name, found in zip(scores, shortcuts.found, strict=True) if found)
        if features.found.any() or watched - set(RULES):
            watched.update(set(scores) - set(RULES))

        # Each cue has its z, whose sign turns "easy" round for a cue that works backwards.
        cues = [
            (z, picks(table, scores[name]) if name in RULES else scores[name])
            for name, z in zip(scores, shortcuts.z, strict=True)
            if name in watched and abs(z) > SETTLED
        ]
        if features.found.any():
            strengths = features.z[features.found]
            cues.append((np.abs(strengths).max(), table.present[:, columns[features.found]] @ strengths))
        if not cues:
            return positions.tolist()

        ease = np.sum([z * _help_given(table, values) for z, values in cues], axis=0)
        n = len(positions)
        # About half of the rows by which the strongest cue is ahead of chance, so that a step doesn't overshoot.
        step = np.clip(max(abs(z) for z, _ in cues) * np.sqrt(n) / 2, SMALLEST_STEP * n, LARGEST_STEP * n)
        kept = np.ones(n, dtype=bool)
        kept[np.lexsort((rng.random(n), -ease))[: int(np.ceil(step))]] = False
        fixed = {name: values[kept[table.owners]] for name, values in fixed.items()}
        table, positions = table.keep(kept), positions[kept]
    return []
