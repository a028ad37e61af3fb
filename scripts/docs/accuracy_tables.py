"""The docs' tables of what each recipe reaches."""

from functools import partial
from statistics import mean
from typing import Any

import numpy as np
from result_files import RESULTS, difference_of_runs, interval, minutes, over_seeds, read, records, table, timed_runs

from hf_diffnet.reproduction.records import RunRecord, earned, right_probabilities
from hf_diffnet.reproduction.summary import describe_difference, summarise_table, to_markdown
from hf_diffnet.reproduction.tables import PUBLISHED_PROBES, TABLES
from hf_diffnet.statistics import accuracy as measure_accuracy
from hf_diffnet.statistics import compare, correct_together

LANGUAGES = {"es": "Spanish", "eu": "Basque", "zh": "Chinese"}
HEADS = {"plain": "Plain", "paper": "Diff-Net", "sharp": "Diff-Net, sharp attention"}
GAPS = {
    "style": "Theirs is one split, though above all our ten. The tagger differs",
    "style-lm": "The style features' gap. The smaller corpus seems to cost little",
    "bilstm": "Unknown. Neither the settings that we tried nor Keras's defaults explain it",
    "bilstm-ensemble": "Its members' gap",
    "bilstm-bert": "None, once BERT reads the story before the ending",
    "bert-large-plain": "None: our better run equals theirs",
    "bert-large": "Theirs is the best of several runs, and its settings are unpublished",
}


def published(name: str) -> str:
    return to_markdown(summarise_table(name, list(TABLES[name]), partial(records, name)))


def gaps() -> str:
    caption, blank, header, rule, *rows = published("overall").splitlines()
    rows = [f"{row} {GAPS[name]} |" for row, name in zip(rows, TABLES["overall"], strict=True)]
    return "\n".join([caption, blank, f"{header} What is known of the gap |", f"{rule} --- |", *rows])


def each_seed(*names: str) -> str:
    lines = []
    for name in names:
        found = [100 * run["test"]["accuracy"] for run in records("overall", name)]
        each = ", ".join(f"{accuracy:.1f}" for accuracy in found)
        lines.append([f"`{name}`", each, f"{max(found):.1f}", TABLES["overall"][name]])
    return table(["Row", "Each seed", "Our best run", "Their best run"], lines)


def no_story(name: str) -> str:
    (probed,), (retrained,) = (records("probes", name, "no_story", again) for again in (False, True))
    few, whole = ([[right, 1 - right] for right in right_probabilities(run)] for run in (probed, retrained))
    lines = [
        [trained, f"{len(scores):,}", interval(measure_accuracy(scores, [0] * len(scores)))]
        for trained, scores in [("With stories", few), ("Without", whole[: len(few)]), ("Without", whole)]
    ]
    lines.append(["The paper's, which doesn't say", f"{len(whole):,}", str(PUBLISHED_PROBES[name]["no_story"])])
    return table(["Trained", "Test rows", "Accuracy without the story, % (95% interval)"], lines)


def leaderboard() -> str:
    found = read("leaderboard.json")
    scores = found["unseen_v1.0_test"]
    line = [f"`{found['recipe']['name']}`", f"{found['trained_rows']:,}", f"{scores['n']:,}", interval(scores)]
    return table(["Recipe", "Rows of v1.5 val", "Unseen rows of v1.0 test", "Accuracy, % (95% interval)"], [line])


def corpus_size() -> str:
    def accuracies(name: str) -> list[float]:
        return [run["test"]["accuracy"] for run in records("uw", name)]

    points = sorted(map(read, (RESULTS / "corpus-size").glob("*.json")), key=lambda point: point["stories"])
    whole = records("uw", "lm")[0]["corpus"]["stories"]
    points.append({"stories": whole, "pmi": accuracies("pmi")[0], "style-lm": accuracies("style-lm")})
    lines = [[f"{p['stories']:,}", f"{100 * p['pmi']:.1f}", over_seeds(p["style-lm"])] for p in points]
    return table(["Stories in the corpus", "`pmi`", "`style-lm`"], [[0, "", over_seeds(accuracies("style"))], *lines])


def heads() -> str:
    runs = {name: [read(path) for path in sorted((RESULTS / "heads").glob(f"{name}-*.json"))] for name in HEADS}
    apart = np.array(runs["plain"][0]["words_apart"].split(), dtype=int)
    lines: list[list[object]] = []
    comparisons = {}
    for rows, chosen in {"All": apart >= 0, "One or two words apart": apart <= 2}.items():
        credit = {name: np.array([earned(right_probabilities(run))[chosen] for run in runs[name]]) for name in HEADS}
        for name, title in HEADS.items():
            if name != "plain":
                comparisons[len(lines)] = compare(credit[name], credit["plain"])
            lines.append(
                [f"{rows} ({chosen.sum():,})", title, over_seeds(credit[name].mean(1)), len(runs[name]), "", ""]
            )
    for at, found in zip(comparisons, correct_together(list(comparisons.values())), strict=True):
        lines[at][-2:] = describe_difference(found), found["verdict"]
    return table(["Rows", "Head", "Accuracy, %", "Seeds", "Against plain (95%)", "Verdict"], lines)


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
        return [f"`{name}`", *times, f"{timed_runs(name)[0]['peak_memory_gb']:.1f}", f"{error:.1%}"]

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


def readings(recipe: str) -> str:
    runs: dict[str, list[dict[str, Any]]] = {}
    for path in sorted((RESULTS / "readings" / recipe).glob("*.json")):
        runs.setdefault(path.name.partition("+seed")[0], []).append(read(path))
    lines = []
    for name, own in runs.items():
        last, loss = ([run[key][-1] for run in own] for key in ("accuracy_by_epoch", "loss_by_epoch"))
        accuracy = over_seeds(last) if len(own) > 1 else f"{100 * last[0]:.1f}"
        lines.append([f"`{name}`", own[0]["folds"], len(own), accuracy, f"{mean(loss):.3f}"])
    return table(["Reading", "Folds", "Seeds", "Accuracy after the last epoch, %", "Loss"], lines)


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


BLOCKS = (
    published,
    gaps,
    each_seed,
    no_story,
    leaderboard,
    corpus_size,
    heads,
    recipes,
    costs,
    in_bf16,
    search,
    readings,
    few_labels,
    languages,
)
