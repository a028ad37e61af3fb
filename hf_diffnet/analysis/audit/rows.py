"""The rows that an audit singles out: those that repeat others, and those that nothing gives away."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ...data.examples import Example
from ...data.overlap import all_keys, row_keys, story_key
from ...data.text import wording
from .cues import CROSS_VALIDATED, TRAINED, Scores, feature_significance, out_of_fold_scores, shortcut_significance
from .endings import Endings, row_identities
from .rules import RECURRING, record_scores


def _repeated(rows: Sequence[Example], keys: Sequence[Hashable | None]) -> list[str]:
    first: dict[Hashable, int] = {}
    return [rows[at]["id"] for at, key in enumerate(keys) if key is not None and first.setdefault(key, at) != at]


def _conflicting(rows: Sequence[Example], identities: Sequence[Hashable]) -> list[str]:
    first: dict[Hashable, str] = {}
    answers = [wording(row["endings"][row["label"]]) for row in rows]
    return [rows[at]["id"] for at, key in enumerate(identities) if first.setdefault(key, answers[at]) != answers[at]]


def _recurring(rows: Sequence[Example]) -> list[str]:
    endings = [set(map(wording, row["endings"])) for row in rows]
    seen = Counter(ending for own in endings for ending in own)
    return [row["id"] for row, own in zip(rows, endings, strict=True) if any(seen[ending] > 1 for ending in own)]


def find_repeats(rows: Sequence[Example]) -> dict[str, list[str]]:
    """For each kind of repeat, the ids of its rows. Only `endings` lists the first of several as well."""
    identities = row_identities(rows)
    return {
        "same_story": _repeated(rows, [story_key(row["story"]) for row in rows]),
        "same_row": _repeated(rows, identities),
        "conflicting_answer": _conflicting(rows, identities),
        "same_id": _repeated(rows, [row["id"] for row in rows]),
        "same_endings": [row["id"] for row in rows if len(set(map(wording, row["endings"]))) < len(row["endings"])],
        "endings": _recurring(rows),
    }


def find_overlap(rows: Sequence[Example], train: Sequence[Example]) -> dict[str, Any]:
    """The rows that are also in `train`: by their story's text, by an id that is a UUID, and by either."""
    known = all_keys(train)
    shared = [(row["id"], story_key(row["story"]), row_keys(row) & known) for row in rows]
    return {
        "overlap": sum(bool(keys) for _, _, keys in shared),
        "overlap_by_text": sum(text in keys for _, text, keys in shared),
        "overlap_by_id": sum(bool(keys - {text}) for _, text, keys in shared),
        "overlap_ids": [identifier for identifier, _, keys in shared if keys],
    }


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

    `fixed` holds the scores that don't depend on which rows are left: the rules', and a classifier's from other data.
    """
    positions = np.arange(len(table.rows))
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
