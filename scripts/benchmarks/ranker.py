"""Measure a ranker on prose and on Story Cloze, and write NAME.json for each measurement.

    python scripts/benchmarks/ranker.py --dtype bfloat16
    python scripts/benchmarks/ranker.py passages chapters cohesentia --model openai-community/gpt2 --output-dir DIR
    python scripts/benchmarks/ranker.py scale       # it is timed, so run it alone on an idle machine
    python scripts/benchmarks/ranker.py adapt       # it trains

HF_DIFFNET_DATA holds the Story Cloze Test, `rated/writingprompts.jsonl.gz`, `rated/cohesentia_train.json.gz`, and
the books in `prose/books`.
"""

import argparse
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import ranker_rows as sets
from ranker_rows import example
from sklearn.metrics import roc_auc_score

from hf_diffnet import System, load_examples, load_model, train
from hf_diffnet.cli.main import run_guarded
from hf_diffnet.data.examples import Example
from hf_diffnet.data.prose import read_text
from hf_diffnet.environment import describe_environment, peak_memory_gb
from hf_diffnet.files import write_json
from hf_diffnet.modeling.sentences_diffnet import prose_sentences
from hf_diffnet.statistics import compare, wilson_interval
from hf_diffnet.systems.base import MIN_FIT, Prediction
from hf_diffnet.training.junk import KINDS, Junk

JUNK_IN_A_ROW = 5
OTHER_CHAPTERS = 5
AUTHOR = sets.BOOKS["choosing"][0]
OTHER_AUTHORS = (*sets.BOOKS["reporting"], sets.BOOKS["choosing"][1])

Options = argparse.Namespace
Outcomes = Mapping[str, Sequence[bool]]


def judged(system: System, rows: Iterable[Example]) -> list[Prediction]:
    return [found for _, found in system.judged(rows)]


def shares(outcomes: Outcomes) -> dict[str, Any]:
    """Each share with its 95% interval, which is Wilson's."""
    return {
        name: {"n": len(won), "share": float(np.mean(won)), "interval": wilson_interval(float(sum(won)), len(won))}
        for name, won in outcomes.items()
    }


def _passage_outcomes(system: System, rows: Sequence[Example]) -> Outcomes:
    outcomes = defaultdict(list)
    for found in judged(system, rows):
        outcomes["beats_later"].append(found.logits[0] > found.logits[1])
        outcomes["beats_other"].append(found.logits[0] > found.logits[2])
        if found.fit:
            outcomes["own_fits"].append(found.fit[0] >= MIN_FIT)
            outcomes["other_fits"].append(found.fit[2] >= MIN_FIT)
    return outcomes


def passages(system: System, options: Options) -> dict[str, Any]:
    texts = sets.writing_prompts(options.half)
    return shares(_passage_outcomes(system, sets.passages(texts, texts, options.rows or 240)))


def _twin_outcomes(outcomes: dict[str, list[bool]], found: Prediction, good: int, twin: int, fact: str) -> None:
    outcomes["beats_contradiction"].append(found.logits[good] > found.logits[twin])
    if found.fit:
        conflicts = found.conflicts
        outcomes["good_fits"].append(found.fit[good] >= MIN_FIT)
        outcomes["twin_fits"].append(found.fit[twin] >= MIN_FIT)
        outcomes["good_has_conflict"].append(conflicts[good] is not None)
        outcomes["twin_has_conflict"].append(conflicts[twin] is not None)
        if conflict := conflicts[twin]:
            outcomes["names_the_fact"].append(any(part in conflict["earlier"] for part in prose_sentences(fact)))


def chapters(system: System, options: Options) -> dict[str, Any]:
    rows = sets.chapters(options.half)[: options.rows]
    outcomes: dict[str, list[bool]] = defaultdict(list)
    for row, found in zip(rows, judged(system, (example([r["story"]], r["endings"]) for r in rows)), strict=True):
        good, kinds = row["label"], row["kinds"]
        outcomes["good_first"].append(found.logits[good] > np.delete(found.logits, good).max())
        _twin_outcomes(outcomes, found, good, kinds.index("contradiction"), row["fact"])
        for kind, logit in zip(kinds, found.logits, strict=True):
            if kind not in ("good", "contradiction"):
                outcomes[f"beats_{kind}"].append(found.logits[good] > logit)
    return shares(outcomes)


def _twins_after(system: System, rows: Sequence[dict[str, Any]], stories: Iterable[Sequence[str]]) -> dict[str, Any]:
    outcomes: dict[str, list[bool]] = defaultdict(list)
    for row, parts in zip(rows, stories, strict=False):
        twins = [row["endings"][row["kinds"].index(kind)] for kind in ("good", "contradiction")]
        (found,) = system.judge([example(["\n\n".join(parts)], twins)])
        _twin_outcomes(outcomes, found, 0, 1, row["fact"])
    return shares(outcomes)


def far_facts(system: System, options: Options) -> dict[str, Any]:
    """The twins again, with the next chapters' stories between the fact and the rest of its own."""
    rows = sets.chapters(options.half)
    stories = (
        [before + fact, *(row["story"] for row in (rows * 2)[at + 1 : at + 1 + OTHER_CHAPTERS]), after]
        for at, (before, fact, after) in enumerate(map(sets.around_fact, rows))
    )
    return _twins_after(system, rows[: options.rows], stories)


def _long_story() -> str:
    return " ".join(sets.run_of(prose_sentences(read_text(sets.book(AUTHOR))), 1, 15_000))


def first_line(system: System, options: Options) -> dict[str, Any]:
    """The twins again, after the fact, 15,000 words of a book, and the rest of the chapter."""
    rows, book = sets.chapters(options.half)[: options.rows], _long_story()
    stories = ([fact, book, before + after] for before, fact, after in map(sets.around_fact, rows))
    return _twins_after(system, rows, stories)


def cohesentia(system: System, options: Options) -> dict[str, Any]:
    """The interval is a bootstrap's, over sentences."""
    pairs = list(sets.cohesentia(options.half))
    rows, coherent = zip(*Random(0).sample(pairs, min(len(pairs), options.rows or 360)), strict=True)
    lone = bool(system.fit_line or system.scoring)  # any other system must be given a second ending
    found = judged(system, (example(row["story"], row["endings"] + ["."] * (not lone)) for row in rows))
    labels, logits, rng = np.array(coherent), np.array([one.logits[0] for one in found]), np.random.default_rng(0)
    draws = [roc_auc_score(labels[some], logits[some]) for some in rng.integers(len(rows), size=(500, len(rows)))]
    interval = np.nanquantile(draws, [0.025, 0.975]).tolist()
    return {"auc": {"n": len(rows), "share": roc_auc_score(labels, logits), "interval": interval}}


def lengths(system: System, options: Options) -> dict[str, Any]:
    """The same next words, as a sentence and as a paragraph, after more and more of their story."""
    texts = [text for text in sets.writing_prompts(options.half) if sets.run_of(text, 50, 45)][: options.rows or 60]
    outcomes: dict[str, list[bool]] = {}
    for size in (1, 5, 50):
        rows = (example(t[50 - size : 50], [" ".join(sets.run_of(t, 50, n)) for n in (5, 45)]) for t in texts)
        fits = np.array([found.fit for found in judged(system, rows)]) >= MIN_FIT
        outcomes |= {f"sentence_after_{size}": fits[:, 0].tolist(), f"paragraph_after_{size}": fits[:, 1].tolist()}
    return shares(outcomes)


def cloze(system: System, options: Options) -> dict[str, Any]:
    """Every story of v1.0 test. The first 300 also get five junk candidates, of different kinds."""
    rng, junk = Random(0), Junk(load_examples("v1.0:test")[: options.rows], KINDS | sets.UNSEEN)
    made: list[dict[str, str]] = []
    for at, row in enumerate(junk.rows):
        kinds = rng.sample(list(junk.kinds), len(junk.kinds)) if at < 300 else []
        made.append(dict(islice(((k, text) for k in kinds if (text := junk.candidate(row, k, rng))), JUNK_IN_A_ROW)))
    mixed = ({**row, "endings": [*row["endings"], *own.values()]} for row, own in zip(junk.rows, made, strict=True))
    outcomes = defaultdict(list)
    for row, own, found in zip(junk.rows, made, judged(system, mixed), strict=True):  # type: ignore[arg-type]
        right, wrong, *others = np.array(found.fit)[[row["label"], 1 - row["label"], *range(2, 2 + len(own))]]
        outcomes["accuracy"].append(right > wrong)
        outcomes["right_fits"].append(right >= MIN_FIT)
        outcomes["wrong_fits"].append(wrong >= MIN_FIT)
        if own:
            outcomes["first_among_junk"].append(right > max(wrong, *others))
            outcomes["all_junk_refused"].append(max(others) < MIN_FIT)
        for kind, fit in zip(own, others, strict=True):
            outcomes["unseen_junk_fits" if kind in sets.UNSEEN else "seen_junk_fits"].append(fit >= MIN_FIT)
    return shares(outcomes)


def forms(system: System, options: Options) -> dict[str, Any]:
    """How many right endings of v1.0 test fit, in each form."""
    rows = load_examples("v1.0:test")[: options.rows or 60]
    shown = (example(r["story"], [form(r["endings"][r["label"]]) for form in sets.FORMS.values()]) for r in rows)
    fits = np.array([found.fit for found in judged(system, shown)]) >= MIN_FIT
    return shares(dict(zip(sets.FORMS, fits.T.tolist(), strict=True)))


def scale(system: System, options: Options) -> dict[str, Any]:
    """The time and memory for 100 paragraphs after 15,000 words."""
    paragraphs = [text for row in sets.chapters(options.half) for text in row["endings"]][: options.rows or 100]
    story, started = _long_story(), time.perf_counter()
    ranked = system.rank(story, paragraphs)
    figures = {"seconds": round(time.perf_counter() - started, 1), "peak_memory_gb": peak_memory_gb()}
    return {"words": len(story.split()), "candidates": len(ranked), **figures}


def adapt(system: System, options: Options) -> dict[str, Any]:
    """Train on the first three quarters of a book whose author the model never saw, and measure on the rest."""
    lines = read_text(sets.book(AUTHOR)).splitlines()
    start, end = "\n".join(lines[: len(lines) * 3 // 4]), "\n".join(lines[len(lines) * 3 // 4 :])
    others = [prose_sentences(read_text(path)) for path in map(sets.book, OTHER_AUTHORS)]
    rows = sets.passages([prose_sentences(end)], others, options.rows or 160)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "book.txt").write_text(start, encoding="utf-8")
        scores = train(start_from=options.model, text=Path(folder, "book.txt"), output_dir=f"{folder}/new")
        after = _passage_outcomes(load_model(f"{folder}/new", dtype=options.dtype), rows)
    before = _passage_outcomes(system, rows)
    changes = {name: compare(np.array(after[name], float), np.array(before[name], float)) for name in after}
    figures = {"before": shares(before), "after": shares(after), "changes": changes}
    return {
        "book": AUTHOR,
        "words": len(start.split()),
        "recipe": scores["recipe"],
        "steps": scores["steps"],
        **figures,
    }


USUAL = (passages, chapters, far_facts, first_line, cohesentia, lengths, cloze, forms)
MEASUREMENTS: dict[str, Callable[[System, Options], dict[str, Any]]] = {m.__name__: m for m in (*USUAL, scale, adapt)}


def run(options: Options) -> None:
    system = load_model(options.model, dtype=options.dtype, scoring="pmi")
    settings = {"model": options.model, "dtype": options.dtype or "float32", "half": options.half}
    for name in options.names or [measure.__name__ for measure in USUAL]:
        figures = {"figures": MEASUREMENTS[name](system, options)}
        write_json(Path(options.output_dir, f"{name}.json"), settings | figures | describe_environment())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"what to measure: {', '.join(MEASUREMENTS)}")
    parser.add_argument("--model", default="builtin:ranker", help="a language model is scored by PMI")
    parser.add_argument("--half", choices=sets.HALVES, default="reporting")
    parser.add_argument("--dtype", help="such as bfloat16, which is quicker on a processor that has it")
    parser.add_argument("--rows", type=int, help="score only this many")
    parser.add_argument("--output-dir", default="results/ranker")
    given = parser.parse_args()
    if unknown := set(given.names) - set(MEASUREMENTS):
        parser.error(f"unknown: {', '.join(sorted(unknown))}. Choose from {', '.join(MEASUREMENTS)}.")
    sys.exit(run_guarded(lambda: run(given)))
