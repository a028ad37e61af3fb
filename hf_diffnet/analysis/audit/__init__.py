"""Check whether a data set can be answered without its stories, and whether a model reads them."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...data.examples import Example
from ...data.options import ReadOptions
from ...data.overlap import count_seen
from ...data.sources import Data, GivenRow, describe_data, load_as_given, several
from ...errors import DataError, DiffNetError
from ...loading import Models, load_model
from ...statistics import accuracy, winners
from ...systems.base import System, scores_of
from ..probes import NO_STORY, run_probes
from .cues import CROSS_VALIDATED, FIXED_C, MIN_STORIES, TRAINED, Cues, rule_scores, trained_scores
from .endings import SAMPLE_CHARACTERS, Endings
from .findings import ENOUGH_ROWS, AuditReport
from .own_rows import cited_ids, ids_in, shuffled
from .repeats import Repeats

# The common n-grams of every ending are held in memory. The limits are for the data and the training data together.
MAX_ENDINGS = 500_000
MAX_ENDING_CHARACTERS = 60_000_000
LISTED_MISTAKES = 5
# A model's doubts are trusted from this share of the way from chance to no mistakes: 80% with two endings.
TRUSTED_FROM = 0.6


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


def name_of(model: Models) -> str:
    """What a report calls a model."""
    if isinstance(model, list | tuple):
        return " + ".join(map(name_of, model))
    return str(model) if isinstance(model, str | os.PathLike) else getattr(model, "__name__", type(model).__name__)


def _read(data: Data, options: ReadOptions | None, id_column: str | None) -> list[GivenRow]:
    """DATA's rows, with their ids from `id_column` if they have it."""
    rows = load_as_given(data, options)
    if id_column is None or not any(id_column in row.values for row in rows):
        return rows
    if not (ids := ids_in(rows, id_column)):
        raise DataError(f"{_name([data])}: the column {id_column!r} needs a text or a whole number in every row.")
    return [
        row._replace(example={**row.example, "id": name}, id_column=id_column)
        for row, name in zip(rows, ids, strict=True)
    ]


def _placed_by_layout(given: Sequence[GivenRow]) -> bool:
    """Whether each answer's position only says which column holds the right endings."""
    return all(row.right_column for row in given)


def find_hard_rows(given: Sequence[GivenRow], name: str, seed: int) -> list[int]:
    """The positions of the rows that `audit` calls hard without training data."""
    _check_size(rows := [row.example for row in given], name)
    if len(rows) < MIN_STORIES:
        return []
    table = Endings.of(rows)
    return Cues(table, rule_scores(table, not _placed_by_layout(given)), seed).hard_rows()[0]


def _audit_cues(
    rows: list[Example], train_rows: list[Example], by_layout: bool, seed: int
) -> tuple[Cues, dict[str, Any]]:
    table = Endings.of(rows + train_rows)
    audited = np.arange(len(table.rows)) < len(rows)
    table, train_table = table.keep(audited), table.keep(~audited)
    fixed, method, c = rule_scores(table, not by_layout), TRAINED if train_rows else CROSS_VALIDATED, FIXED_C
    if train_rows:
        shown, fixed[TRAINED], c = trained_scores(table, train_table, seed)
    cues = Cues(table, fixed, seed)
    rules = cues.shortcuts(overlaps=bool(np.isin(table.stories, train_table.stories).any()))
    fair = rules.pop(method)
    ending_only = {**fair, **table.accuracy(shown)} if train_rows else fair
    return cues, {
        "n": len(rows),
        "chance": table.chance,
        "too_few_rows": int(table.distinct.sum()) < ENOUGH_ROWS or table.story_count < MIN_STORIES,
        "ending_only_accuracy": ending_only["accuracy"],
        "ending_only": ending_only | {"fair_accuracy": fair["accuracy"], "method": method, "c": c},
        "rules": rules,
        "answers_come_first": by_layout,
        "features_sampled": _characters(rows + train_rows) > SAMPLE_CHARACTERS,
        **cues.giveaways(),
    }


def _describe_hard_rows(hard: Cues | None) -> dict[str, Any]:
    if hard is None:
        return {"n": 0, "chance": None, "ending_only_accuracy": None, "ids": []}
    ids, result = [row["id"] for row in hard.table.rows], hard.table.accuracy(hard.classifier)
    return {"n": len(ids), "chance": hard.table.chance, "ending_only_accuracy": result["accuracy"], "ids": ids}


def suspects(rows: Sequence[Example], scores: Sequence[list[float]]) -> dict[int, dict[str, Any]]:
    """By position, the rows in which the model prefers another ending to the answer, the surest first."""
    wrong = [at for at, row in enumerate(rows) if row["label"] not in winners(scores[at])]
    # Where the probability rounds to 1, that of the answer still tells rows apart.
    wrong.sort(key=lambda at: (-max(scores[at]), scores[at][rows[at]["label"]]))
    return {
        at: {
            "id": rows[at]["id"],
            "label": rows[at]["label"],
            "suggested": winners(scores[at])[0],
            "confidence": max(scores[at]),
        }
        for at in wrong
    }


def _audit_model(
    system: System, rows: Sequence[Example], cited: Sequence[Example], without_story: Models | None, seed: int
) -> tuple[dict[str, Any], list[list[float]]]:
    """What a model's scores say about it, and those scores. `cited` has the rows under the ids that a report uses."""
    blind = None
    if without_story is not None:
        blind = scores_of(load_model(without_story), [{**row, "story": []} for row in rows])
    scores = scores_of(system, rows)
    result, seen = accuracy(scores, [row["label"] for row in rows]), count_seen(rows, system.trained_on)
    chance, mistakes = sum(1 / len(row["endings"]) for row in rows) / len(rows), suspects(cited, scores)
    doubts = {
        "too_weak": result["accuracy"] < chance + TRUSTED_FROM * (1 - chance),
        "trained_on_it": seen > 0,
        "no_scores": len({round(row["confidence"], 12) for row in mistakes.values()}) == 1 < len(mistakes),
    }
    probes = run_probes(system, rows, seed, scores=scores, blind_scores=blind)
    return {
        **result,
        "seen_in_training": seen,
        "probes": probes,
        "same_pick_without_story": probes[NO_STORY]["same_pick"] if NO_STORY in probes else None,
        "mistakes": len(mistakes),
        "confident_mistakes": [
            {**cited[at], "predicted": mistakes[at]["suggested"], "scores": scores[at]}
            for at in list(mistakes)[:LISTED_MISTAKES]
        ],
        "suspect_warnings": [doubt for doubt, applies in doubts.items() if applies],
    }, scores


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
    shuffle: bool = False,
    id_column: str | None = None,
    model_name: str | None = None,
) -> AuditReport:
    """Look for what lets a test set be answered without reading its stories, and for repeated or leaked rows.

    Args:
        data: A file, a named split, a Hub data set, or rows in memory. Every row needs its answer.
        train: Training data, or a list of it. It is searched for overlap, and teaches the classifier that sees only
            the endings. Without it, that classifier is cross-validated on `data`.
        model: Anything that `load_model` takes. The report then says whether it reads the story, how it does on the
            hard rows, and which answers it doubts.
        options: Which columns to read, if their names don't tell.
        hard_rows: Whether to give the report's `hard_rows`, which nothing gives away.
        seed: For the folds, the shuffles and the tests.
        without_story: For a `predictions:FILE` model, a second such file that was made with no story.
        clean: Whether to give the report's `clean_rows` and `dropped_rows`.
        shuffle: Whether to give the report's `shuffled_rows`, whose endings are in a random order.
        id_column: The column of the rows' ids.
        model_name: What the report calls the model. The default is its path, or the name of its function or class.

    Returns:
        A report that prints as text, and has `to_dict` and `to_html`.

    Example:
        >>> report = audit("sample:test", train="sample:test")
        >>> [finding["kind"] for finding in report.to_dict()["findings"]]
        ['overlap']
    """
    if seed < 0:
        raise DiffNetError(f"The seed must be 0 or more, not {seed}.")
    if without_story is not None and model is None:
        raise DiffNetError("--without-story is compared with --model, which is missing.")
    given, sources = _read(data, options, id_column), several(train)
    rows = [row.example for row in given]
    train_rows = [row.example for source in sources for row in _read(source, options, id_column)]
    _check_size(rows + train_rows, _name([data, *sources]))
    system = None if model is None else load_model(model)
    if id_column not in (None, given[0].id_column) and not (system and system.stored):  # or it is the predictions' own
        raise DataError(f"{_name([data])} has no column {id_column!r}. Its columns are {list(given[0].values)}.")
    column, ids = cited_ids(given)
    cited: list[Example] = [{**row, "id": name} for row, name in zip(rows, ids, strict=True)]
    # The model goes first, so that one which doesn't suit the data fails before the long part.
    if system is not None:
        of_model, scores = _audit_model(system, rows, cited, without_story, seed)

    cues, of_cues = _audit_cues(cited, train_rows, _placed_by_layout(given), seed)
    repeats = Repeats(rows, train_rows)
    found: dict[str, Any] = {"data": _name([data]), "train": _name(sources) or None, "seed": seed, "id_column": column}
    found |= of_cues | repeats.findings(ids) | dict.fromkeys(["hard_rows", "model", "suspect_labels", "clean"])
    own_rows = {"shuffled_rows": shuffled(given, seed)} if shuffle else {}
    if hard_rows or system:
        hard, hard_cues = cues.hard_rows()
        found["hard_rows"], own_rows["hard_rows"] = _describe_hard_rows(hard_cues), [given[at].values for at in hard]
    if model is not None:
        on_hard_rows = accuracy([scores[at] for at in hard], [rows[at]["label"] for at in hard]) if hard else None
        found["model"] = {"name": model_name or name_of(model), **of_model, "on_hard_rows": on_hard_rows}
        found["suspect_labels"] = list(suspects(cited, scores).values())
    if clean:
        dropped = repeats.dropped()
        reasons = [{"id": ids[at], "reason": reason} for at, reason in dropped.items()]
        found["clean"] = {"n": len(rows) - len(dropped), "dropped": reasons}
        own_rows["clean_rows"] = [row.values for at, row in enumerate(given) if at not in dropped]
        own_rows["dropped_rows"] = [given[at].values | {"dropped_because": reason} for at, reason in dropped.items()]
    return AuditReport(found, **own_rows)
