"""Check whether a data set can be answered without its stories, and whether a model reads them."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, cast

import numpy as np

from ...data.examples import Example, bare
from ...data.options import ReadOptions
from ...data.overlap import story_groups
from ...data.sources import Data, answers_come_first, describe_data, load_examples, load_with_columns, several
from ...errors import DataError, DiffNetError
from ...loading import Models, load_model
from ...statistics import ALPHA
from .cues import (
    CROSS_VALIDATED,
    FIXED_C,
    FOLDS,
    LEARNT,
    TRAINED,
    Scores,
    find_giveaways,
    out_of_fold_scores,
    shortcut_significance,
    trained_scores,
)
from .endings import SAMPLE_CHARACTERS, Endings
from .findings import AuditReport
from .hard_rows import MIN_STORIES, hard_row_positions
from .model import audit_model, suspects
from .repeats import Repeats
from .rules import RECURRING, is_position, record_scores, rule_scores

# The common n-grams of every ending are held in memory. The limits are for the data and the training data together.
MAX_ENDINGS = 500_000
MAX_ENDING_CHARACTERS = 60_000_000


def _name(sources: Sequence[Data]) -> str:
    return ", ".join(dict.fromkeys(describe_data(source)["name"] for source in sources))


def _characters(rows: Sequence[Example]) -> int:
    return sum(len(ending) for row in rows for ending in row["endings"])


def _check_size(rows: Sequence[Example], name: str) -> None:
    endings, characters = sum(len(row["endings"]) for row in rows), _characters(rows)
    if endings > MAX_ENDINGS or characters > MAX_ENDING_CHARACTERS:
        raise DataError(
            f"{name} has {endings:,} endings with {characters:,} characters. An audit "
            f"takes at most {MAX_ENDINGS:,} endings and {MAX_ENDING_CHARACTERS:,} characters: use a random sample."
        )


def read_with_layout(data: Data, options: ReadOptions | None) -> tuple[list[Example], bool]:
    """The rows with their other columns, and whether it is only their layout that puts each answer first."""
    head = data
    if isinstance(data, Iterator):
        head = list(islice(data, 1))
        data = chain(head, data)
    return load_with_columns(data, options, "answers"), answers_come_first(head, options)


def _chance(rows: Sequence[Example]) -> float:
    return float(np.mean([1 / len(row["endings"]) for row in rows]))


def _rules(table: Endings, by_layout: bool) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The scores of the rules that are tested, and of those that aren't."""
    fixed = rule_scores(table)
    untested = {name: fixed.pop(name) for name in list(fixed) if by_layout and is_position(name)}
    return fixed, untested


def _measure_shortcuts(
    table: Endings, scores: Scores, untested: Scores, seed: int, overlaps: bool
) -> dict[str, dict[str, Any]]:
    tested = shortcut_significance(table, scores, seed, (*LEARNT, TRAINED) if overlaps else LEARNT)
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


def find_hard_rows(rows: Sequence[Example], by_layout: bool, name: str, seed: int) -> list[int]:
    """The positions of the rows that `audit` calls hard without training data."""
    _check_size(rows, name)
    if len(set(story_groups(rows))) < MIN_STORIES:
        return []
    table = Endings.of(rows)
    return hard_row_positions(table, _rules(table, by_layout)[0], seed)


def _cues(
    rows: list[Example], train_rows: list[Example], by_layout: bool, with_hard_rows: bool, seed: int
) -> tuple[dict[str, Any], list[int] | None]:
    """The findings on what gives answers away, and the positions of the hard rows."""
    table = Endings.of(rows + train_rows)
    audited = np.arange(len(table.rows)) < len(rows)
    table, train_table = table.keep(audited), table.keep(~audited)
    fixed, untested = _rules(table, by_layout)
    learnt = {RECURRING: record_scores(table)}
    if train_rows:
        method = TRAINED
        shown, fixed[method], c = trained_scores(table, train_table, seed)
    else:
        method, c = CROSS_VALIDATED, FIXED_C
        shown = learnt[method] = out_of_fold_scores(table, seed)
    overlaps = bool(np.isin(table.stories, train_table.stories).any())
    shortcuts = _measure_shortcuts(table, fixed | learnt, untested, seed, overlaps)
    giveaways = find_giveaways(table, seed)
    found_nothing = not giveaways["features_found"] and not any(result["found"] for result in shortcuts.values())
    fair = shortcuts.pop(method)
    ending_only = {**fair, **table.accuracy(shown), "fair_accuracy": fair["accuracy"], "method": method, "c": c}
    hard = hard_row_positions(table, fixed, seed) if with_hard_rows else None
    findings = {
        "found_nothing": found_nothing,
        "ending_only_accuracy": ending_only["accuracy"],
        "ending_only": ending_only,
        "rules": shortcuts,
        "answers_come_first": by_layout,
        "features_sampled": _characters(rows + train_rows) > SAMPLE_CHARACTERS,
        **giveaways,
        "hard_rows": None if hard is None else _describe_hard_rows(table, fixed, hard, seed),
    }
    return findings, hard


def _flagged(row: Example, suspect: dict[str, Any]) -> Example:
    flags = {"suggested_label": suspect.get("suggested"), "suggestion_confidence": suspect.get("confidence")}
    return cast(Example, {**row, **flags})


def audit(
    data: Data,
    *,
    train: Data | Sequence[Data] | None = None,
    model: Models | None = None,
    options: ReadOptions | None = None,
    hard_rows: bool = False,
    seed: int = 0,
    without_story: Models | None = None,
    clean: bool = False,
) -> AuditReport:
    """Audit DATA, or rows in memory. Every row needs its answer.

    The classifier that sees only the endings learns from `train`, which is DATA or a list of DATA. Without it, the
    classifier is cross-validated on `data`.
    `model`, a system or what `load_model` takes, adds its probes and the suspect answers. It or `hard_rows` selects the
    report's `hard_rows`. For a `predictions:FILE`, `without_story` is a second one, made with no story.
    `clean` selects the report's `clean_rows` and `dropped_rows`.
    """
    if seed < 0:
        raise DiffNetError(f"The seed must be 0 or more, not {seed}.")
    if without_story is not None and model is None:
        raise DiffNetError("--without-story is compared with --model, which is missing.")
    whole_rows, by_layout = read_with_layout(data, options)
    rows, train_sources = list(map(bare, whole_rows)), several(train)
    train_rows = [row for source in train_sources for row in load_examples(source, options, answers="required")]
    _check_size(rows + train_rows, _name([data, *train_sources]))
    if not train_rows and (stories := len(set(story_groups(rows)))) < FOLDS:
        raise DataError(
            f"Cross-validation needs {FOLDS} different stories, and {describe_data(data)['name']} has {stories}. "
            "Add rows, or give training data with --train."
        )
    # The model goes first, so that one which doesn't suit the data fails before the long part.
    system = None if model is None else load_model(model)
    blind = None if without_story is None else load_model(without_story).score({**row, "story": []} for row in rows)
    scores = [] if system is None else system.score(rows)
    doubted = {} if system is None else suspects(rows, scores)

    repeats = Repeats(rows, train_rows)
    cues, hard = _cues(rows, train_rows, by_layout, hard_rows or system is not None, seed)
    dropped = repeats.dropped() if clean else {}
    reasons = [{"id": rows[at]["id"], "reason": reason} for at, reason in dropped.items()]
    findings = {
        "data": describe_data(data)["name"],
        "train": _name(train_sources) or None,
        "seed": seed,
        "n": len(rows),
        "chance": _chance(rows),
        **cues,
        **repeats.findings(),
        "model": None if system is None else audit_model(system, rows, scores, blind, hard or [], seed),
        "suspect_labels": None if system is None else list(doubted.values()),
        "clean": {"n": len(rows) - len(dropped), "dropped": reasons} if clean else None,
    }
    report = AuditReport(findings, None if hard is None else [whole_rows[at] for at in hard])
    if clean:
        kept = (at for at in range(len(rows)) if at not in dropped)
        report.clean_rows = [_flagged(whole_rows[at], doubted.get(at, {})) if system else whole_rows[at] for at in kept]
        report.dropped_rows = [{**whole_rows[at], "dropped_because": reason} for at, reason in dropped.items()]
    return report
