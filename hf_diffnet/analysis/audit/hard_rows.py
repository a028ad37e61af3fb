"""The rows that nothing gives away."""

import numpy as np

from .cues import CROSS_VALIDATED, TRAINED, Scores, feature_significance, out_of_fold_scores, shortcut_significance
from .endings import Endings
from .repeats import mirror_groups
from .rules import RECURRING, record_scores

MIN_STORIES = 10
CLASSIFIERS = {TRAINED, CROSS_VALIDATED}
# A shortcut that was once beyond chance is followed until it is this many standard deviations from it.
SETTLED = 0.5
SMALLEST_STEP, LARGEST_STEP = 0.01, 0.06


def _help_given(table: Endings, values: np.ndarray) -> np.ndarray:
    """For each row, how much more of `values` its right ending has than its average one, on a common scale."""
    lead = values[table.right] - np.add.reduceat(values, table.starts) / table.sizes
    return lead / (np.sqrt(np.mean(lead**2)) or 1.0)


def hard_row_positions(table: Endings, fixed: Scores, seed: int) -> list[int]:
    """The positions of the rows to keep. None are left if fewer than `MIN_STORIES` stories would be.

    The easiest rows are dropped a few at a time, the classifier is cross-validated afresh on the rest, and the dropping
    stops at chance. Keeping only its mistakes would leave a set on which the same cues work backwards.
    Mirrored rows stay or go together.

    `fixed` holds the scores that don't depend on which rows are left: the rules', and a classifier's from other data.
    """
    positions, mirrors = np.arange(len(table.rows)), np.array(mirror_groups(table.rows))
    rng = np.random.default_rng(seed)
    watched: set[str] = set()
    while table.story_count >= MIN_STORIES:
        scores = {**fixed, RECURRING: record_scores(table), CROSS_VALIDATED: out_of_fold_scores(table, seed)}
        shortcuts = shortcut_significance(table, scores, seed)
        columns, features = feature_significance(table, seed)
        watched.update(name for name, found in zip(scores, shortcuts.found, strict=True) if found)
        if features.found.any() or watched & CLASSIFIERS:
            watched.update(CLASSIFIERS)

        # Each cue has its z, whose sign turns "easy" round for a cue that works backwards.
        cues = [
            (z, scores[name] if name in CLASSIFIERS else table.picks(scores[name]))
            for name, z in zip(scores, shortcuts.z, strict=True)
            if name in watched and abs(z) > SETTLED
        ]
        if features.found.any():
            strengths = features.z[features.found]
            cues.append((np.abs(strengths).max(), table.present(columns[features.found]) @ strengths))
        if not cues:
            return positions.tolist()

        ease = np.sum([z * _help_given(table, values) for z, values in cues], axis=0)
        n = len(positions)
        # About half of the rows by which the strongest cue is ahead of chance, so that a step doesn't overshoot.
        step = np.clip(max(abs(z) for z, _ in cues) * np.sqrt(n) / 2, SMALLEST_STEP * n, LARGEST_STEP * n)
        _, groups = np.unique(mirrors[positions], return_inverse=True)
        ease = (np.bincount(groups, ease) / np.bincount(groups))[groups]
        kept = ~np.isin(groups, groups[np.lexsort((rng.random(n)[groups], -ease))[: int(np.ceil(step))]])
        fixed = {name: values[kept[table.owners]] for name, values in fixed.items()}
        table, positions = table.keep(kept), positions[kept]
    return []
