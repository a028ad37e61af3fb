"""The docs' tables of what each recipe reaches."""

from collections.abc import Mapping
from functools import partial
from statistics import mean
from typing import Any

from result_files import interval, minutes, over_seeds, read, records, table, timed_runs

from hf_diffnet.analysis.probes import probe_title
from hf_diffnet.reproduction.records import earned, right_probabilities
from hf_diffnet.reproduction.summary import describe_difference, summarise_table
from hf_diffnet.reproduction.tables import PROBES, PUBLISHED_PROBES, ROWS, TABLES

LANGUAGES = {"es": "Spanish", "eu": "Basque", "zh": "Chinese"}


def _lines(name: str) -> list[dict[str, Any]]:
    return summarise_table(name, list(TABLES[name]), partial(records, name))["rows"]


def _ours(line: Mapping[str, Any]) -> str:
    """The mean, its standard deviation over the seeds, and their number."""
    spread = f" ± {100 * line['spread']:.1f} ({line['seeds']})" if line["spread"] is not None else ""
    return f"{100 * line['mean']:.1f}{spread}"


def published(*names: str) -> str:
    lines = {line["row"]: line for name in names for line in _lines(name)}.values()
    cells = [[line["title"], line["published"] or "", _ours(line)] for line in lines]
    return table(["System", "Published", "Ours"], cells)


def best_epoch() -> str:
    runs = read("best_epoch.json")["test_accuracies_by_seed_and_epoch"]
    peaks = [100 * max(run) for run in runs]
    return f"On test, {len(runs)} runs of {len(runs[0])} epochs peak at {min(peaks):.1f} to {max(peaks):.1f}."


def ablations() -> str:
    _, *lines = _lines("ablations")
    cells = [[f"`{line['row']}`", line["published"] or "", _ours(line)] for line in lines]
    conclusive = sum(line["comparison"]["verdict"] != "inconclusive" for line in lines)
    summary = f"Of these, {conclusive or 'none'} differs conclusively from the whole model."
    whole = f"The paper's mean for that is {TABLES['ablations']['bilstm']}."
    return f"{table(['Row', 'Published', 'Ours'], cells)}\n\n{summary} {whole}"


def difference(name: str, row: str) -> str:
    (line,) = (line for line in _lines(name) if line["row"] == row)
    found = line["comparison"]
    return f"`{row}` differs from `{line['against']}` by {describe_difference(found)}, which is {found['verdict']}."


def probes() -> str:
    lines = {(line["row"], line["probe"]): line for line in _lines("probes")}

    def change(name: str, probe: str) -> str:
        found, theirs = lines[name, probe]["comparison"], PUBLISHED_PROBES.get(name, {})
        ours = f"{100 * found['difference']:+.1f}" + "\\*" * (found["verdict"] != "inconclusive")
        return f"{ours} ({theirs[probe] - theirs[PROBES[0]]:+.1f})" if probe in theirs else ours

    cells = [[probe_title(probe), *(change(name, probe) for name in TABLES["probes"])] for probe in PROBES[1:]]
    return table(["Story", *(f"`{name}`" for name in TABLES["probes"])], cells)


def no_story(name: str) -> str:
    (retrained,) = records("probes", name, "no_story", retrained=True)
    ours, theirs = 100 * earned(right_probabilities(retrained)).mean(), PUBLISHED_PROBES[name]["no_story"]
    return f"Retrained on the endings alone, `{name}` gets {ours:.1f}, against the paper's {theirs} without a story."


def version_1_5() -> str:
    folded = ", ".join(f"`{line['row']}` {_ours(line)}" for line in _lines("v1.5") if line["seeds"])
    once = read("leaderboard.json")
    scores = once["unseen_v1.0_test"]
    return (
        f"Five-fold cross-validation on v1.5 val gives: {folded}. Trained once on all of v1.5 val, "
        f"`{once['recipe']['name']}` gets {interval(scores)} on the {scores['n']:,} unseen rows of v1.0 test."
    )


def recipes(*names: str) -> str:
    lines = []
    for name in names:
        home = "recipes" if name in TABLES["recipes"] else "overall"
        (line,) = summarise_table(home, [name], partial(records, home))["rows"]
        ours = "not run" if line["mean"] is None else f"{100 * line['mean']:.1f}"
        ours += f" ± {100 * line['spread']:.1f}" if line.get("spread") else ""
        taken = sum(minutes(part) or 0 for part in (name, ROWS[name].language_model_of) if part)
        timed = f"{taken:.1f}" if taken else ""
        lines.append([f"`{line['row']}`", ours, line["seeds"] or "", timed, line["published"] or ""])
    return table(["Recipe", "Accuracy, %", "Seeds", "Minutes to train", "Published"], lines)


def own_recipes(*names: str) -> str:
    lines = {line["row"]: line for line in _lines("recipes")}

    def cells(name: str) -> list[str]:
        rows = [name, f"{name}-plain", f"{name}-paired"]
        return [f"`{name}`", *(_ours(lines[row]) if row in lines else "" for row in rows)]

    return table(["Recipe", "Accuracy", "Plain head", "A pass for each ending"], map(cells, names))


def costs(*names: str) -> str:
    def line(name: str) -> list[str]:
        runs = timed_runs(name) + timed_runs(name, precision="bf16")
        taken = [[run["seconds"] / 60 for run in runs if run["precision"] == own] for own in ("fp32", "bf16")]
        # The seeds share a process, so a later one's peak includes what the earlier ones left.
        return [f"`{name}`", *(f"{mean(own):.1f}" if own else "" for own in taken), f"{runs[0]['peak_memory_gb']:.1f}"]

    return table(["Recipe", "Minutes in fp32", "In bf16", "Peak GB"], map(line, names))


def few_labels(name: str) -> str:
    found = read(f"few-labels/{name}.json")
    points = [f"{over_seeds(p['accuracies'])} with {p['stories']} stories" for p in found["points"] if p["nli_head"]]
    return (
        f"On {found['n']:,} rows of v1.0 val, `{name}`'s encoder gets {100 * found['untrained']:.1f} untrained, "
        f"{', and '.join(points)}."
    )


def languages(name: str) -> str:
    found = read(f"languages/{name}.json")["languages"]
    return f"It gets {', '.join(f'{interval(scores)} in {LANGUAGES[code]}' for code, scores in found.items())}."


BLOCKS = (
    published,
    best_epoch,
    ablations,
    difference,
    probes,
    no_story,
    version_1_5,
    recipes,
    own_recipes,
    costs,
    few_labels,
    languages,
)
