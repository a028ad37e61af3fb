"""The docs' tables of what each recipe reaches."""

from functools import partial
from statistics import mean

from result_files import RESULTS, difference_of_runs, interval, minutes, over_seeds, read, records, table

from hf_diffnet.reproduction.records import RunRecord
from hf_diffnet.reproduction.summary import summarise_table, to_markdown
from hf_diffnet.reproduction.tables import TABLES

LANGUAGES = {"es": "Spanish", "eu": "Basque", "zh": "Chinese"}


def published(name: str) -> str:
    return to_markdown(summarise_table(name, list(TABLES[name]), partial(records, name)))


def recipes(*names: str) -> str:
    lines = []
    for name in names:
        home = "recipes" if name in TABLES["recipes"] else "overall"
        (line,) = summarise_table(home, [name], partial(records, home))["rows"]
        ours = "not run" if line["mean"] is None else f"{100 * line['mean']:.1f}"
        ours += f" ± {100 * line['spread']:.1f}" if line.get("spread") else ""
        timed = f"{taken:.1f}" if (taken := minutes(name)) else ""
        lines.append([f"`{line['row']}`", ours, line["seeds"] or "", timed, line["published"] or ""])
    return table(["Recipe", "Accuracy, %", "Seeds", "Minutes to train", "Published"], lines)


def costs(*names: str) -> str:
    def line(name: str, runs: list[RunRecord]) -> list[str]:
        times = [f"{minutes(name, key):.1f}" for key in ("seconds", "scoring_seconds")]
        error = mean(run["test"]["calibration_error"] for run in runs)
        return [f"`{name}`", *times, f"{runs[0]['peak_memory_gb']:.1f}", f"{error:.1%}"]

    header = ["Recipe", "Minutes to train", "Minutes to score test", "Peak GB", "Calibration error"]
    return table(header, [line(name, records("recipes", name)) for name in names])


def in_bf16(*names: str) -> str:
    lines = []
    for name in names:
        runs = records("recipes", name, precision="bf16")
        difference = difference_of_runs(runs, records("recipes", name))
        times = [f"{minutes(name, key, precision='bf16'):.1f}" for key in ("seconds", "scoring_seconds")]
        accuracy = over_seeds([run["test"]["accuracy"] for run in runs])
        # The seeds share a process, so a later one's peak includes what the earlier ones left.
        memory = f"{runs[0]['peak_memory_gb']:.1f}"
        lines.append([f"`{name}`", accuracy, len(runs), difference, *times, memory])
    header = ["Recipe", "Accuracy, %", "Seeds", "Against fp32 (95%)", "Minutes to train", "Minutes to score test"]
    return table([*header, "Peak GB"], lines)


def search(recipe: str) -> str:
    lines = []
    trials = [read(path) for path in sorted((RESULTS / "search" / recipe).glob("*.json"))]
    staged = any("first_stage_accuracy" in trial for trial in trials)
    for trial in trials:
        accuracy, tried = trial["accuracy_by_epoch"], " ".join(f"`{k}={v}`" for k, v in trial["tried"].items())
        best = f"{100 * max(accuracy):.1f} ({accuracy.index(max(accuracy)) + 1})"
        last = f"{100 * accuracy[-1]:.1f} ({len(accuracy)})"
        stage = f"{100 * trial['first_stage_accuracy']:.1f}" if "first_stage_accuracy" in trial else ""
        lines.append([tried, trial["folds"], last, best, f"{trial['loss_by_epoch'][-1]:.3f}", *[stage] * staged])
    header = ["Tried", "Folds", "Last (epoch)", "Best (epoch)", "Last loss", *["After the first stage"] * staged]
    return table(header, lines)


def few_labels(name: str) -> str:
    found = read(f"few-labels/{name}.json")
    cells = {0: [f"{100 * found['untrained']:.1f}", ""]}
    for point in found["points"]:
        cells.setdefault(point["stories"], []).append(over_seeds(point["accuracies"]))
    caption = f"`{name}`, scored on {found['n']:,} other rows of v1.0 val. Seeds: {len(point['accuracies'])}.\n\n"
    header = ["Labelled stories", "With the NLI classifier", "With a new head alone"]
    return caption + table(header, [[size, *row] for size, row in cells.items()])


def languages(name: str) -> str:
    found = read(f"languages/{name}.json")["languages"]
    lines = [[LANGUAGES[code], f"{scores['n']:,}", interval(scores)] for code, scores in found.items()]
    return table(["Language", "Stories", "Accuracy, % (95% interval)"], lines)


BLOCKS = (published, recipes, costs, in_bf16, search, few_labels, languages)
