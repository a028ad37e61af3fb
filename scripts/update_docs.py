"""Rewrite model_cards/, the plot, and each `<!-- generated: NAME -->` block of the README and docs/, from results/.

`--check` only compares.
"""

import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from plot_recipes import plot

from hf_diffnet.analysis.probes import FULL
from hf_diffnet.files import write_text
from hf_diffnet.hub.card import model_card
from hf_diffnet.reproduction.records import Record, matching
from hf_diffnet.reproduction.reproduce import run_of
from hf_diffnet.reproduction.runs import recipe_of
from hf_diffnet.reproduction.summary import describe_difference, summarise_table, to_markdown
from hf_diffnet.reproduction.tables import ROWS, TABLES
from hf_diffnet.training.recipe import publishable, recipe_names
from hf_diffnet.training.settings import LSTM

ROOT = Path(__file__).resolve().parents[1]
RESULTS = ROOT / "results"
BLOCK = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)
# The rows whose probes the docs take from a run with --probe-stories.
PROBE_STORIES = {"bert-large": 500}


def read(path: str | Path) -> Any:
    return json.loads((RESULTS / path).read_text(encoding="utf-8"))


def table(header: Sequence[str], lines: Iterable[Sequence[object]]) -> str:
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in [header, ["---"] * len(header), *lines])


def records(paper_table: str, name: str, probe: str = FULL) -> list[Record]:
    """A row's runs under today's recipe, with whichever vectors stood in for GloVe."""
    identity = publishable(recipe_of(ROWS[name], 0, {}))
    if probe != FULL:
        identity["probe_stories"] = PROBE_STORIES.get(name)
    place = run_of(paper_table, name, 0, probe).place
    return matching(RESULTS / "runs" / place, {k: v for k, v in identity.items() if k not in ("seed", "vectors")})


def published(name: str) -> str:
    return to_markdown(summarise_table(name, list(TABLES[name]), partial(records, name)))


def minutes(name: str, key: str = "seconds") -> float | None:
    """The mean over a row's runs that had both cores. The others ran side by side, under `--jobs`."""
    timed = [
        run[key] / 60 for run in records("recipes", name) if run["hardware"]["threads"] == run["hardware"]["cores"]
    ]
    return mean(timed) if timed else None


def accuracy_against_time() -> str:
    return plot(
        {
            name: (timed, [100 * run["test"]["accuracy"] for run in records("recipes", name)])
            for name in recipe_names()
            if (timed := minutes(name))
        }
    )


def card(name: str, run: Record) -> str:
    if source := ROWS[name].language_model_of:  # the run names that row's folder, which no reader has
        (trained_lstm, *_) = records("uw", source)
        run = run | {"recipe": run["recipe"] | {"language_model": LSTM}, "corpus": trained_lstm["corpus"]}
    return str(model_card(run))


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
    def line(name: str, runs: list[Record]) -> list[str]:
        times = [f"{minutes(name, key):.1f}" for key in ("seconds", "scoring_seconds")]
        return [f"`{name}`", *times, f"{mean(run['test']['calibration_error'] for run in runs):.1%}"]

    header = ["Recipe", "Minutes to train", "Minutes to score test", "Calibration error"]
    return table(header, [line(name, records("recipes", name)) for name in names])


def search(recipe: str) -> str:
    lines = []
    for trial in map(read, sorted((RESULTS / "search" / recipe).glob("*.json"))):
        accuracy, tried = trial["accuracy_by_epoch"], " ".join(f"`{k}={v}`" for k, v in trial["tried"].items())
        best = f"{100 * max(accuracy):.1f} ({accuracy.index(max(accuracy)) + 1})"
        lines.append(
            [
                tried,
                trial["folds"],
                f"{100 * accuracy[-1]:.1f} ({len(accuracy)})",
                best,
                f"{trial['loss_by_epoch'][-1]:.3f}",
            ]
        )
    return table(["Tried", "Folds", "Last (epoch)", "Best (epoch)", "Last loss"], lines)


def trained(*names: str) -> str:
    lines = []
    for name in names:
        run = read(f"train/{name}.json")
        lines.append(
            [f"`{run['recipe']['name']}`", run["steps"], interval(run["test"]), f"{run['peak_memory_gb']:.1f}"]
        )
    return table(["Recipe", "Steps", "Accuracy, % (95% interval)", "Peak memory, GB"], lines)


def few_labels(name: str) -> str:
    found = read(f"few-labels/{name}.json")
    cells = {0: [f"{100 * found['untrained']:.1f}", ""]}
    for point in found["points"]:
        accuracies = [100 * accuracy for accuracy in point["accuracies"]]
        cells.setdefault(point["stories"], []).append(f"{mean(accuracies):.1f} ± {stdev(accuracies):.1f}")
    caption = f"`{name}`, scored on {found['n']:,} other rows of v1.0 val. Seeds: {len(accuracies)}.\n\n"
    header = ["Labelled stories", "With the NLI classifier", "With a new head alone"]
    return caption + table(header, [[size, *row] for size, row in cells.items()])


def interval(scores: Mapping[str, float]) -> str:
    return "{:.1f} ({:.1f} to {:.1f})".format(*(100 * scores[key] for key in ("accuracy", "ci_low", "ci_high")))


def speed(name: str) -> str:
    found, lines = read(f"speed/{name}.json"), []
    for key, task in (("training", "Training"), ("scoring", "Scoring"), ("scoring_8_endings", "Scoring 8 endings")):
        for side, figures in found[key].items():
            memory = f"{figures['peak_memory_gb']:.1f}" if "peak_memory_gb" in figures else ""
            accuracy = f"{100 * figures['accuracy']:.1f}" if "accuracy" in figures else ""
            lines.append(
                [task, side, f"{figures['stories_per_second']:.1f}", f"{figures['ratio']:.2f}", memory, accuracy]
            )
    caption = (
        f"`{found['recipe']['encoder']}`, trained on {found['training_rows']:,} rows of v1.0 val and scored on "
        f"{found['scored_rows']:,} others. Rounds: {found['rounds']}.\n\n"
    )
    return caption + table(["Task", "Side", "Stories a second", "Times the peer", "Peak GB", "Accuracy, %"], lines)


def quantised(name: str) -> str:
    found = read(f"export/{name}.json")
    difference = describe_difference(found["comparison"])
    lines = [["Original", interval(found["against"]), ""], ["int8", interval(found), difference]]
    return table([f"`{name}` on {found['data']}", "Accuracy, % (95% interval)", "Difference (95%)"], lines)


def predicting() -> str:
    found = read("speed/predict.json")
    lines = [
        [f"{c['rows']:,}", c["first_answer_seconds"], c["seconds"], c["peak_memory_gb"]] for c in found["commands"]
    ]
    return table(["Rows", "Seconds to the first answer", "Seconds in all", "Peak GB"], lines) + (
        f"\n\nOnce the model is loaded, one story takes {found['latency_ms']:.0f} ms."
    )


def reading() -> str:
    runs = read("reading.json")["runs"]
    cells: dict[tuple[str, str], list[str]] = {}
    for run in runs:
        cells.setdefault((run["format"], run["reader"]), []).append(
            f"{run['seconds']:.1f} s, {run['peak_memory_gb']:.2f} GB"
        )
    sizes = [f"{rows:,} rows" for rows in dict.fromkeys(run["rows"] for run in runs)]
    how = {"iter_examples": "streamed", "load_examples": "loaded"}
    return table(["Format", *sizes], [[f"{kind}, {how[reader]}", *values] for (kind, reader), values in cells.items()])


def xla() -> str:
    runs = read("xla.json")["runs"].items()
    lines = [
        [name, r["steps"], ", ".join(map(str, r["compilations_by_epoch"])), r["values_read_in_steps"]]
        for name, r in runs
    ]
    return table(
        ["Tiny encoder on torch_xla", "Steps", "Compilations in each epoch's steps", "Values read in steps"], lines
    )


def regenerate(text: str) -> str:
    blocks = (published, recipes, costs, search, trained, few_labels, speed, quantised, predicting, reading, xla)
    makers: dict[str, Any] = {f.__name__: f for f in blocks}

    def block(found: re.Match[str]) -> str:
        name, *arguments = found[2].split()
        return f"{found[1]}{makers[name](*arguments)}\n{found[3]}"

    return BLOCK.sub(block, text)


if __name__ == "__main__":
    pages = {page: regenerate(page.read_text("utf-8")) for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
    for name in recipe_names():
        pages |= {ROOT / f"model_cards/{name}.md": card(name, run) for run in records("recipes", name)[:1]}
    pages[ROOT / "docs/images/recipes.svg"] = accuracy_against_time()
    for page, new in pages.items():
        if not page.exists() or new != page.read_text("utf-8"):
            if "--check" in sys.argv:
                sys.exit(f"{page.name} is behind results/. Run `make docs`.")
            write_text(page, new)
