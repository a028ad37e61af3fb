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
# builtin:ranker was trained on none of these books.
AUTHOR = "p-g-wodehouse_piccadilly-jim"
OTHER_AUTHORS = ("edith-wharton_the-age-of-innocence", "john-buchan_the-thirty-nine-steps", "willa-cather_o-pioneers")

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


def far_facts(system: System, options: Options) -> dict[str, Any]:
    """The twins again, with other chapters between the fact and the rest of its story."""
    rows = sets.chapters(options.half)
    outcomes: dict[str, list[bool]] = defaultdict(list)
    for at, row in enumerate(rows[: options.rows]):
        twins = [row["endings"][row["kinds"].index(kind)] for kind in ("good", "contradiction")]
        (found,) = system.judge([example([sets.with_far_fact(rows, at, OTHER_CHAPTERS)], twins)])
        _twin_outcomes(outcomes, found, 0, 1, row["fact"])
    return shares(outcomes)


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
    """A book of 15,000 words with a fact in its first line, and 100 paragraphs, of which two are twins."""
    book = read_text(sets.book(AUTHOR))
    story = " ".join(["Jimmy had never learned to swim.", *sets.run_of(prose_sentences(book), 1, 15_000)])
    twins = [f"Jimmy {did}." for did in ("stayed out of the water, since he could not swim", "swam across the lake")]
    paragraphs = [text for row in sets.chapters(options.half) for text in row["endings"]][: (options.rows or 100) - 2]
    started = time.perf_counter()
    ranked = {found["index"]: found for found in system.rank(story, twins + paragraphs)}
    figures = {"seconds": round(time.perf_counter() - started, 1), "peak_memory_gb": peak_memory_gb()}
    return {"words": len(story.split()), "candidates": len(ranked), "twins": [ranked[0], ranked[1]], **figures}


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


USUAL = (passages, chapters, far_facts, cohesentia, lengths, cloze, forms)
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
