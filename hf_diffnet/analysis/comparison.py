"""Any number of systems on one data set, ranked, with a verdict on each pair."""

import math
import os
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

from ..data.options import ReadOptions
from ..data.sources import Data, describe_data, load_as_given
from ..errors import DiffNetError
from ..loading import Models, load_model, locate
from ..statistics import accuracy, compare, correct_together
from ..storage.folder import predictions_file
from .audit import find_hard_rows, name_of
from .evaluation import describe_difference, measure
from .report import Bar, Findings, Report, bar_lines, on_one_line, paragraph, percent

PAIRS_KEY = (
    "The first minus the second, in points, with the paired difference's 95% interval. "
    "The verdicts are corrected for the number of pairs."
)


def _bar(system: Findings, result: Findings, marked: bool) -> Bar:
    seen = system["seen_in_training"]
    return Bar(system["name"], result, f"trained on {seen:,} of the rows" if seen else "", marked)


def _headline(systems: Sequence[Findings], close: Sequence[str]) -> str:
    """`close` names the systems that the first isn't surely better than."""
    best = systems[0]["accuracy"]
    tied = [system["name"] for system in systems if math.isclose(system["accuracy"], best)]
    lead = f"{', '.join(tied[:-1])} and {tied[-1]} tie" if tied[1:] else f"{tied[0]} leads"
    if rivals := [name for name in close if name not in tied]:
        return f"{lead}, with {percent(best)}. These rows don't tell {tied[0]} from {', '.join(rivals)}."
    return f"{lead}, with {percent(best)}." + " It is better than every other." * (len(tied) == 1)


class ComparisonReport(Report):
    """What `compare_models` found."""

    template = "comparison.html.jinja"

    def _context(self) -> dict[str, Any]:
        found = self._findings
        systems, hard = found["systems"], found["hard_rows"]
        best = systems[0]["name"]
        close = [pair["second"] for pair in found["pairs"] if pair["first"] == best and pair["verdict"] != "better"]
        bars = [_bar(system, system, system["name"] in (best, *close)) for system in systems]
        charts = {"Accuracy": (f"On {found['n']:,} rows, with the 95% interval.", bars, found["chance"])}
        if hard is not None:
            text = f"On the {hard['n']:,} rows that the endings' style and simple rules don't give away."
            bars = [_bar(system, system["on_hard_rows"], False) for system in systems if hard["n"]]
            charts["Hard rows"] = (text if bars else "The data has too few to measure.", bars, hard["chance"])
        return {
            "title": f"Comparison on {found['data']}",
            "headline": _headline(systems, close),
            "charts": charts,
            "pairs_key": PAIRS_KEY,
            "pairs": [(f"{p['first']} against {p['second']}", describe_difference(p)) for p in found["pairs"]],
        }

    def __str__(self) -> str:
        context = self._context()
        lines = [paragraph(context["headline"])]
        for heading, (text, bars, _) in context["charts"].items():
            lines += ["", heading, paragraph(text, "  "), *bar_lines(bars)]
        lines += ["", "Each pair", paragraph(PAIRS_KEY, "  ")]
        return "\n".join(lines + [f"  {on_one_line(names)}\n    {result}" for names, result in context["pairs"]])


def _named(models: Sequence[Models]) -> dict[str, Models]:
    names = list(map(name_of, models))
    return {name + f" ({at + 1})" * (names.count(name) > 1): models[at] for at, name in enumerate(names)}


def compare_models(
    models: Sequence[Models] | Mapping[str, Models],
    data: Data,
    *,
    options: ReadOptions | None = None,
    hard_rows: bool = True,
    seed: int = 0,
    **loading: Any,
) -> ComparisonReport:
    """Rank two or more models on one data set, and test whether each pair really differs.

    Args:
        models: Each is anything that `load_model` takes. A mapping gives them their names.
        data: A file, a named split, a Hub data set, or rows in memory. Every row needs its answer.
        options: Which columns to read, if their names don't tell.
        hard_rows: Whether to add each model's accuracy on the rows that `audit` calls hard.
        seed: For the hard rows and the intervals.
        **loading: Arguments for `load_model`. The models are loaded one at a time.

    Returns:
        A report that prints as text, and has `to_html` and `to_dict`. That has the `systems`, best first, and a
        verdict on each of their `pairs`.

    Example:
        >>> rows = [{"story": "It rained.", "endings": ["We got wet.", "We got dusty."], "label": 0}]
        >>> models = {"second": lambda story, endings: [0, 1], "first": lambda story, endings: [1, 0]}
        >>> compare_models(models, rows).to_dict()["systems"][0]["name"]
        'first'
    """
    if isinstance(models, str) or len(models) < 2:
        raise DiffNetError("A comparison needs two or more models. For one, use evaluate.")
    if seed < 0:
        raise DiffNetError(f"The seed must be 0 or more, not {seed}.")
    named, name = models if isinstance(models, Mapping) else _named(models), describe_data(data)["name"]
    given = load_as_given(data, options)
    rows = [row.example for row in given]
    for model in named.values():  # a mistyped name mustn't wait for the others' scores
        if predictions_file(model):
            load_model(model, **loading).check(rows)
        elif isinstance(model, str | os.PathLike):
            locate(model, loading.get("revision"), loading.get("token"))
    hard = find_hard_rows(given, name, seed) if hard_rows else []
    systems, earned = [], {}
    for title, model in named.items():
        result, scores, earned[title] = measure(load_model(model, **loading), rows, title)
        on_hard_rows = accuracy([scores[at] for at in hard], [rows[at]["label"] for at in hard]) if hard else None
        systems.append({"name": title, **result, "on_hard_rows": on_hard_rows})
    systems.sort(key=lambda system: -system["accuracy"])
    pairs = list(combinations((system["name"] for system in systems), 2))
    verdicts = correct_together([compare(earned[first], earned[second], seed) for first, second in pairs])
    chances = [1 / len(row["endings"]) for row in rows]
    hard_chance = sum(chances[at] for at in hard) / len(hard) if hard else None
    return ComparisonReport(
        {
            "data": name,
            "n": len(rows),
            "chance": sum(chances) / len(rows),
            "systems": systems,
            "pairs": [{"first": a, "second": b, **verdict} for (a, b), verdict in zip(pairs, verdicts, strict=True)],
            "hard_rows": {"n": len(hard), "chance": hard_chance} if hard_rows else None,
        }
    )
