"""Check whether a data set can be answered without its stories, and whether a model reads them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from ...data.examples import Example
from ...data.options import ReadOptions
from ...data.overlap import count_seen, story_groups
from ...data.sources import Data, answers_come_first, describe_data, load_examples
from ...errors import DataError, DiffNetError
from ...loading import Models, load_model
from ...statistics import ALPHA, accuracy, winners
from ...systems.base import System
from ..probes import run_probes
from .cues import (
    CROSS_VALIDATED,
    FIXED_C,
    FOLDS,
    TRAINED,
    Scores,
    find_giveaways,
    out_of_fold_scores,
    shortcut_significance,
    trained_scores,
)
from .endings import Endings
from .findings import AuditReport
from .rows import find_overlap, find_repeats, hard_row_positions
from .rules import RECURRING, is_position, record_scores, rule_scores

LISTED_MISTAKES = 5


def _confident_mistakes(rows: Sequence[Example], scores: Sequence[list[float]]) -> list[dict[str, Any]]:
    wrong = [at for at, row in enumerate(rows) if row["label"] not in winners(scores[at])]
    wrong.sort(key=lambda at: -max(scores[at]))
    return [{**rows[at], "predicted": int(np.argmax(scores[at])), "scores": scores[at]} for at in wrong]


def audit_model(system: System, rows: Sequence[Example], hard: Sequence[int], seed: int) -> dict[str, Any]:
    scores = system.score(rows)
    labels = [row["label"] for row in rows]
    mistakes = _confident_mistakes(rows, scores)
    return {
        **accuracy(scores, labels),
        "seen_in_training": count_seen(rows, system.trained_on),
        "probes": run_probes(system, rows, seed, scores=scores),
        "on_hard_rows": accuracy([scores[at] for at in hard], [labels[at] for at in hard]) if hard else None,
        "mistakes": len(mistakes),
        "confident_mistakes": mistakes[:LISTED_MISTAKES],
    }


# Every n-gram of every ending is held in memory. The limits are for the data and for the training data, each.
MAX_ENDINGS = 100_000
MAX_ENDING_CHARACTERS = 5_000_000


def _sources(train: Data | Sequence[Data] | None) -> list[Data]:
    """A list that holds a row is one DATA. Any other list is several."""
    if isinstance(train, list | tuple) and train and not any(isinstance(item, Mapping) for item in train):
        return list(train)
    return [] if train is None else [train]


def _name(sources: Sequence[Data]) -> str:
    return ", ".join(dict.fromkeys(describe_data(source)["name"] for source in sources))


def _read(sources: Sequence[Data], options: ReadOptions | None) -> list[Example]:
    rows = [row for source in sources for row in load_examples(source, options, answers="required")]
    endings = [ending for row in rows for ending in row["endings"]]
    characters = sum(map(len, endings))
    if len(endings) > MAX_ENDINGS or characters > MAX_ENDING_CHARACTERS:
        raise DataError(
            f"{_name(sources)} has {len(endings):,} endings with {characters:,} characters. An audit "
            f"takes at most {MAX_ENDINGS:,} endings and {MAX_ENDING_CHARACTERS:,} characters: use a random sample."
        )
    return rows


def _read_with_layout(data: Data, options: ReadOptions | None) -> tuple[list[Example], bool]:
    """The rows, and whether it is only their layout that puts each answer first."""
    head = data
    if isinstance(data, Iterator):
        head = list(islice(data, 1))
        data = chain(head, data)
    return _read([data], options), answers_come_first(head, options)


def _chance(rows: Sequence[Example]) -> float:
    return float(np.mean([1 / len(row["endings"]) for row in rows]))


def _measure_shortcuts(table: Endings, scores: Scores, untested: Scores, seed: int) -> dict[str, dict[str, Any]]:
    tested = shortcut_significance(table, scores, seed)
    p_values = dict.fromkeys(untested, 1.0) | dict(zip(scores, tested.p_values.tolist(), strict=True))
    return {
        name: {**table.accuracy(values), "p_value": p_values[name], "found": p_values[name] < ALPHA}
        for name, values in {**untested, **scores}.items()
    }


def _describe_hard_rows(table: Endings, fixed: Scores, positions: list[int], seed: int) -> dict[str, Any]:
    if not positions:
        return {"n": 0, "chance": None, "ending_only_accuracy": None, "ids": []}
    kept = np.isin(np.arange(len(table.rows)), positions)
    hard = table.keep(kept)
    scores = fixed[TRAINED][kept[table.owners]] if TRAINED in fixed else out_of_fold_scores(hard, seed)
    return {
        "n": len(positions),
        "chance": _chance(hard.rows),
        "ending_only_accuracy": hard.accuracy(scores)["accuracy"],
        "ids": [row["id"] for row in hard.rows],
    }


def audit(
    data: Data,
    *,
    train: Data | Sequence[Data] | None = None,
    model: Models | None = None,
    options: ReadOptions | None = None,
    hard_rows: bool = False,
    seed: int = 0,
) -> AuditReport:
    """Audit DATA, or rows in memory. Every row needs its answer.

    The classifier that sees only the endings learns from `train`, which is DATA or a list of DATA. Without it, the
    classifier is cross-validated on `data`.
    `model`, a system or what `load_model` takes, adds its probes. It or `hard_rows` selects the report's `hard_rows`.
    """
    if seed < 0:
        raise DiffNetError(f"The seed must be 0 or more, not {seed}.")
    rows, by_layout = _read_with_layout(data, options)
    train_sources = _sources(train)
    train_rows = _read(train_sources, options)
    if not train_rows and (stories := len(set(story_groups(rows)))) < FOLDS:
        raise DataError(
            f"Cross-validation needs {FOLDS} different stories, and {describe_data(data)['name']} has {stories}. "
            "Add rows, or give training data with --train."
        )
    system = None if model is None else load_model(model)

    table = Endings.of(rows + train_rows)
    audited = np.arange(len(table.rows)) < len(rows)
    table, train_table = table.keep(audited), table.keep(~audited)
    fixed = rule_scores(table)
    untested = {name: fixed.pop(name) for name in list(fixed) if by_layout and is_position(name)}
    learnt = {RECURRING: record_scores(table)}
    if train_rows:
        method = TRAINED
        fixed[method], c = trained_scores(table, train_table, seed)
    else:
        method, c = CROSS_VALIDATED, FIXED_C
        learnt[method] = out_of_fold_scores(table, seed)
    shortcuts = _measure_shortcuts(table, fixed | learnt, untested, seed)
    giveaways = find_giveaways(table, seed)
    found_nothing = not giveaways["features_found"] and not any(result["found"] for result in shortcuts.values())
    ending_only = shortcuts.pop(method)
    hard = hard_row_positions(table, fixed, seed) if hard_rows or system is not None else None

    findings = {
        "data": describe_data(data)["name"],
        "train": _name(train_sources) or None,
        "seed": seed,
        "n": len(rows),
        "chance": _chance(rows),
        "found_nothing": found_nothing,
        "ending_only_accuracy": ending_only["accuracy"],
        "ending_only": {**ending_only, "method": method, "c": c},
        "rules": shortcuts,
        "answers_come_first": by_layout,
        **giveaways,
        "repeats": find_repeats(rows),
        **find_overlap(rows, train_rows),
        "hard_rows": None if hard is None else _describe_hard_rows(table, fixed, hard, seed),
        "model": None if system is None else audit_model(system, rows, hard or [], seed),
    }
    return AuditReport(findings, None if hard is None else [rows[at] for at in hard])
