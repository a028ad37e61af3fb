"""Measure a ranker on v1.0 test and on other benchmarks, and write results/ranker/NAME.json for each measurement.

    python scripts/benchmarks/ranker.py [junk] [long_stories] [other_benchmarks] [scale]

`scale` is timed, so run it on an idle machine.
"""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Any

from ranker_figures import JUNK_IN_A_ROW, UNSEEN, against_junk, on_other_benchmarks

from hf_diffnet import System, load_examples, load_model
from hf_diffnet.cli.main import run_guarded
from hf_diffnet.environment import describe_environment, peak_memory_gb
from hf_diffnet.files import write_json
from hf_diffnet.hub.folder import SCORES, fetch, read_json
from hf_diffnet.statistics import compare, credits
from hf_diffnet.training.junk import KINDS, Junk

STORIES_BEFORE = 7


def junk(system: System, stories: int | None) -> dict[str, Any]:
    rows = load_examples("v1.0:test")[:stories]
    return {"unseen": list(UNSEEN), **against_junk(system, rows, KINDS | UNSEEN, JUNK_IN_A_ROW)}


def long_stories(system: System, stories: int | None) -> dict[str, Any]:
    """The same stories as they are, and after seven others."""
    others, rng = Junk(load_examples("v1.0:test")), Random(0)
    rows = others.rows[: stories or 300]
    plain, longer = map(system.score, (rows, [others.after_other_stories(row, STORIES_BEFORE, rng) for row in rows]))
    before, after = (credits(scores, [row["label"] for row in rows]) for scores in (plain, longer))
    figures = {"accuracy": before.mean(), "accuracy_after_others": after.mean(), "comparison": compare(after, before)}
    return {"n": len(rows), "sentences_before": 4 * STORIES_BEFORE, "rows_cut": longer.cut, **figures}


def other_benchmarks(system: System, stories: int | None) -> dict[str, Any]:
    return {"benchmarks": on_other_benchmarks(system, stories or 400)}


def scale(system: System, _: int | None) -> dict[str, Any]:
    """One story with more and more candidates. A paragraph is three other stories."""
    rows = load_examples("v1.0:val")
    endings = [row["endings"][0] for row in rows]
    paragraphs = [" ".join(text for row in rows[3 * at : 3 * at + 3] for text in row["story"]) for at in range(64)]
    system.rank(rows[-1]["story"], endings[:2])
    runs = []
    for kind, texts, sizes in (("sentences", endings, (2, 100, 1000)), ("paragraphs", paragraphs, (16, 64))):
        for size in sizes:
            started = time.perf_counter()
            ranked = system.rank(rows[-1]["story"], texts[:size])
            seconds = round(time.perf_counter() - started, 2)
            runs.append({"kind": kind, "ranked": len(ranked), "seconds": seconds, "peak_memory_gb": peak_memory_gb()})
    return {"runs": runs}


MEASUREMENTS: dict[str, Callable[[System, int | None], dict[str, Any]]] = {
    measure.__name__: measure for measure in (junk, long_stories, other_benchmarks, scale)
}


def run(arguments: argparse.Namespace) -> None:
    system, scores = load_model(arguments.model, dtype=arguments.dtype), fetch(arguments.model) / SCORES
    recipe = read_json(scores)["recipe"] if scores.is_file() else None
    for name in arguments.names or MEASUREMENTS:
        figures = {"dtype": arguments.dtype or "float32", **MEASUREMENTS[name](system, arguments.stories)}
        write_json(Path(arguments.output_dir, f"{name}.json"), {"recipe": recipe, **figures, **describe_environment()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="what to measure (default: everything)")
    parser.add_argument("--model", default="builtin:ranker")
    parser.add_argument("--dtype", help="such as bfloat16, which is quicker on a processor that has it")
    parser.add_argument("--stories", type=int, help="score only this many")
    parser.add_argument("--output-dir", default="results/ranker")
    options = parser.parse_args()
    if unknown := set(options.names) - set(MEASUREMENTS):
        parser.error(f"unknown: {', '.join(sorted(unknown))}. Choose from {', '.join(MEASUREMENTS)}.")
    sys.exit(run_guarded(lambda: run(options)))
