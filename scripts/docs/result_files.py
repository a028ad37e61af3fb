"""Reading results/, and writing its figures as Markdown."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from hf_diffnet.analysis.probes import FULL
from hf_diffnet.recipes import publishable
from hf_diffnet.recipes.keys import LSTM
from hf_diffnet.reproduction.records import RunRecord, earned, matching, right_probabilities
from hf_diffnet.reproduction.runs import recipe_of, run_of
from hf_diffnet.reproduction.summary import describe_difference
from hf_diffnet.reproduction.tables import ROWS
from hf_diffnet.statistics import compare

ROOT = Path(__file__).resolve().parents[2]
RESULTS = ROOT / "results"
# The rows whose probes the docs take from a run with --probe-stories.
PROBE_STORIES = {"bert-large": 500}


def read(path: str | Path) -> Any:
    return json.loads((RESULTS / path).read_text(encoding="utf-8"))


def records(paper_table: str, name: str, probe: str = FULL, retrained: bool = False, **changes: Any) -> list[RunRecord]:
    """A row's runs under today's recipe and `changes`, with whichever vectors stood in for GloVe."""
    identity = publishable(recipe_of(ROWS[name], 0, changes))
    if probe != FULL:
        identity["probe_stories"] = None if retrained else PROBE_STORIES.get(name)
    place = run_of(paper_table, name, 0, probe, retrained).place
    free = ("seed", "vectors", *["split_seed"] * ROWS[name].over_splits)
    free += ("epochs", "sampled_words") * (identity.get("language_model", LSTM) != LSTM)  # only an LSTM is trained
    return matching(RESULTS / "runs" / place, {k: v for k, v in identity.items() if k not in free})


def timed_runs(name: str, **changes: Any) -> list[RunRecord]:
    """A row's runs that had both cores. The others ran side by side, under `--jobs`."""
    runs = records("recipes", name, **changes)
    return [run for run in runs if run["hardware"]["threads"] == run["hardware"]["cores"]]


def minutes(name: str, key: str = "seconds", **changes: Any) -> float | None:
    runs = timed_runs(name, **changes)
    return mean(run[key] / 60 for run in runs) if runs else None


def table(header: Sequence[str], lines: Iterable[Sequence[object]]) -> str:
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in [header, ["---"] * len(header), *lines])


def over_seeds(accuracies: Sequence[float]) -> str:
    return f"{100 * mean(accuracies):.1f} ± {100 * stdev(accuracies):.1f}"


def difference_of_runs(first: Sequence[RunRecord], second: Sequence[RunRecord]) -> str:
    ours, theirs = ([earned(right_probabilities(run)) for run in side] for side in (first, second))
    return describe_difference(compare(ours, theirs))


def interval(scores: Mapping[str, Any]) -> str:
    return "{:.1f} ({:.1f} to {:.1f})".format(*(100 * scores[key] for key in ("accuracy", "ci_low", "ci_high")))
