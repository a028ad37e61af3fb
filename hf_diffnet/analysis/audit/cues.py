"""The cues that give answers away, which are simple rules, style and single features, and the rows without them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from ...baselines.style import C_CANDIDATES, fit_weights
from ...baselines.style_features import CHARACTERS, PATTERN
from ...data.examples import Example
from ...data.text import words
from ...statistics import ALPHA
from .endings import WORD, Endings
from .significance import Significance, maximum_test

ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
LAST, LATER_POSITION, RECURRING = "last", "position_", "recurring"
CLASSIFIERS = TRAINED, CROSS_VALIDATED = "trained", "cross_validated"

FOLDS = 5
# The middle of the UW system's range. Choosing among its values on the audited rows would flatter the result.
FIXED_C = 0.01
# The classifier learns from a random part of the rows if they hold more features than this, counted in each ending.
MOST_LEARNT = 10_000_000

LISTED_EACH_SIDE = 10
# Features count as one finding when they share this much of the endings that have either, as a word and its letters do.
SAME_FINDING = 0.6
PLAINEST_FIRST = (WORD, PATTERN, CHARACTERS)

MIN_STORIES = 10
SMALLEST_STEP, LARGEST_STEP = 0.01, 0.06
# A shortcut that was once beyond chance is followed until it is this many standard deviations from it, by the number of
# rows. In a large set the smallest step moves it by more than half of one, so it would swing from side to side.
SETTLED = {2500: 0.5, 7500: 1.5}

#: Each shortcut's score for every line of an `Endings` table.
Scores = Mapping[str, np.ndarray]


def is_position(name: str) -> bool:
    return name in (*ORDINALS, LAST) or name.startswith(LATER_POSITION)


def _positions(table: Endings) -> dict[str, np.ndarray]:
    places = np.arange(len(table.owners)) - table.starts[table.owners]
    # One lucky answer in a position that a few long rows alone have would outdo every real cue in the maximum test.
    answers_expected = np.bincount(places, 1 / table.sizes[table.owners])
    tested = (answers_expected >= 1) | (np.bincount(places) >= len(table.rows) / 2)
    scores = {
        ORDINALS[at] if at < len(ORDINALS) else f"{LATER_POSITION}{at + 1}": places == at
        for at in np.flatnonzero(tested)
    }
    return scores | ({LAST: places == table.sizes[table.owners] - 1} if np.ptp(table.sizes) else {})


def _shared_words(row: Example) -> list[int]:
    story = set(words(" ".join(row["story"])))
    return [len(story.intersection(words(ending))) for ending in row["endings"]]


def rule_scores(table: Endings, positions: bool) -> dict[str, np.ndarray]:
    """The rules that need no answers, with or without those that pick a position."""
    lengths = np.array([len(ending) for row in table.rows for ending in row["endings"]])
    shared = np.concatenate([_shared_words(row) for row in table.rows])
    scores = {"longest": lengths, "shortest": -lengths, "most_shared_words": shared}
    return _positions(table) | scores if positions else scores


def _record_scores(table: Endings) -> np.ndarray:
    """How much more often than by chance each ending is right in the rows of other stories."""
    in_story = np.unique(table.links * (table.stories.max() + 1) + table.stories[table.owners], return_inverse=True)[1]
    everywhere, here = (np.bincount(keys, table.surprise)[keys] for keys in (table.links, in_story))
    return (everywhere - here).round(9)


def _weights(table: Endings, lines: np.ndarray, c: float) -> np.ndarray:
    """The style classifier's weights, from the endings where `lines` is true."""
    share = MOST_LEARNT / max(1, np.diff(table.counts.indptr)[lines].sum())
    lines = lines & (np.random.default_rng(0).random(len(table.rows)) < share)[table.owners]
    weights = np.zeros(len(table.names))
    if len(np.unique(table.right[lines])) > 1:
        weights[: table.style_counts.shape[1]] = fit_weights(table.style_counts[lines], table.right[lines], c)
    return weights


def out_of_fold_scores(table: Endings, seed: int, c: float = FIXED_C) -> np.ndarray:
    """Each ending's score from a style classifier that saw neither its story nor any ending of its row."""
    scores = np.zeros(len(table.owners))
    for fold in table.folds(FOLDS, seed):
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
    for fold in table.folds(FOLDS, seed):
        held_out = np.isin(table.owners, fold)
        seen = np.isin(train.links, table.links[held_out]) | np.isin(train.stories, table.stories[fold])[train.owners]
        fair[held_out] = table.counts[held_out] @ _weights(train, lines & ~seen, c)
    return scores, fair, c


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


def _help_given(table: Endings, values: np.ndarray) -> np.ndarray:
    """For each row, how much more of `values` its right ending has than its average one, on a common scale."""
    lead = values[table.right] - np.add.reduceat(values, table.starts) / table.sizes
    return lead / (np.sqrt(np.mean(lead**2)) or 1.0)


@dataclass(frozen=True)
class Cues:
    """The tests of one table. Each of the slow ones is run at most once."""

    table: Endings
    #: The scores that don't depend on the table's other rows: the rules', and a classifier's from training data.
    fixed: Scores
    seed: int

    @cached_property
    def cross_validated(self) -> np.ndarray:
        return out_of_fold_scores(self.table, self.seed)

    @cached_property
    def features(self) -> Significance:
        """How each of the table's `tested_columns` leans."""
        return maximum_test(self.table, self.table.present(self.table.tested_columns), self.seed, stop_early=True)

    @property
    def classifier(self) -> np.ndarray:
        trained = self.fixed.get(TRAINED)
        return self.cross_validated if trained is None else trained

    def _test(self, scores: Scores, learnt: Sequence[str] = (), stop_early: bool = False) -> Significance:
        """How far each shortcut is from chance. A fixed one that is reliably wrong gives the answer away as well."""
        tie = 1 / self.table.sizes[self.table.owners]
        # A row in which all the endings tie is no evidence, and leaving it out keeps the matrix sparse.
        columns = (np.where(picked == tie, 0, picked) for picked in map(self.table.picks, scores.values()))
        return maximum_test(
            self.table,
            sparse.vstack([sparse.csr_matrix(column) for column in columns]).T.tocsr(),
            self.seed,
            of_text=np.array([not is_position(name) and name != RECURRING for name in scores]),
            learnt=np.array([name in (CROSS_VALIDATED, RECURRING, *learnt) for name in scores]),
            stop_early=stop_early,
        )

    def shortcuts(self, overlaps: bool) -> dict[str, dict[str, Any]]:
        """Each shortcut's accuracy and verdict. With `overlaps`, the trained classifier has learnt from these rows."""
        method = TRAINED if TRAINED in self.fixed else CROSS_VALIDATED
        scores = {**self.fixed, RECURRING: _record_scores(self.table), method: self.classifier}
        tested = dict(zip(scores, self._test(scores, [TRAINED] * overlaps).p_values.tolist(), strict=True))
        return {
            name: {
                **self.table.accuracy(values),
                "p_value": (p_value := tested.get(name, 1.0)),
                "found": p_value < ALPHA,
            }
            for name, values in (_positions(self.table) | scores).items()
        }

    def giveaways(self) -> dict[str, Any]:
        """How many features were tried and how many lean beyond chance, and the strongest of those, strongest first."""
        columns, tested = self.table.tested_columns, self.features
        listed: list[int] = []
        for sign in (1, -1):
            side = np.flatnonzero(tested.found & (sign * tested.z > 0))
            listed += side[_strongest_findings(self.table, columns[side], sign * tested.z[side])].tolist()
        listed.sort(key=lambda at: -abs(tested.z[at]))
        return {
            "features_tried": len(columns),
            "features_found": int(tested.found.sum()),
            "features": [_describe(self.table, columns[at], tested.z[at], tested.p_values[at]) for at in listed],
        }

    def hard_rows(self) -> tuple[list[int], Self | None]:
        """The positions of the rows that nothing gives away, and their tests. None, if too few stories would be left.

        The easiest rows are dropped a few at a time, the classifier is cross-validated afresh on the rest, and the
        dropping stops at chance. Keeping only its mistakes would leave a set on which the same cues work backwards.
        Mirrored rows stay or go together.
        """
        rest, positions, rng = self, np.arange(len(self.table.rows)), np.random.default_rng(self.seed)
        watched: set[str] = set()
        features_lean = True
        while (table := rest.table).story_count >= MIN_STORIES:
            n = len(positions)
            scores = {**rest.fixed, RECURRING: _record_scores(table), CROSS_VALIDATED: rest.cross_validated}
            shortcuts = rest._test(scores, stop_early=True)
            settled = np.interp(n, list(SETTLED), list(SETTLED.values()))
            watched.update(name for name, found in zip(scores, shortcuts.found, strict=True) if found)
            if watched.intersection(CLASSIFIERS):
                watched.update(CLASSIFIERS)
            unsettled = {name: z for name, z in zip(scores, shortcuts.z, strict=True) if abs(z) > settled}
            # Each cue has its z, whose sign turns "easy" round for a cue that works backwards.
            cues = []
            # The features' test is slow. Once it has found nothing, it waits until no other cue is left.
            if features_lean := (features_lean or watched.isdisjoint(unsettled)) and bool(rest.features.found.any()):
                watched.update(CLASSIFIERS)
                z, found = rest.features.z, rest.features.found
                cues.append((np.abs(z[found]).max(), table.present(table.tested_columns[found]) @ z[found]))
            for name in filter(watched.__contains__, unsettled):
                cues.append((unsettled[name], scores[name] if name in CLASSIFIERS else table.picks(scores[name])))
            if not cues:
                return positions.tolist(), rest

            ease = np.sum([z * _help_given(table, values) for z, values in cues], axis=0)
            # About half of the rows by which the strongest cue is ahead of chance, so that a step doesn't overshoot.
            step = np.clip(max(abs(z) for z, _ in cues) * np.sqrt(n) / 2, SMALLEST_STEP * n, LARGEST_STEP * n)
            _, groups = np.unique(self.table.mirrors[positions], return_inverse=True)
            ease = (np.bincount(groups, ease) / np.bincount(groups))[groups]
            kept = ~np.isin(groups, groups[np.lexsort((rng.random(n)[groups], -ease))[: int(np.ceil(step))]])
            fixed = {name: values[kept[table.owners]] for name, values in rest.fixed.items()}
            rest, positions = type(self)(table.keep(kept), fixed, self.seed), positions[kept]
        return [], None
