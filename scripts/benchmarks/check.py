"""Measure `check`, and write NAME.json for each measurement.

    python scripts/benchmarks/check.py openmeva slips snac
    python scripts/benchmarks/check.py books        # it is timed, so run it alone on an idle machine

HF_DIFFNET_DATA holds `rated/mans_roc.json.gz`, `rated/mans_wp.json.gz`, `rated/SNaC_data.json.gz` and `prose/books`.
"""

import argparse
import re
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import ranker_rows as sets
import torch
from nltk.tokenize.treebank import TreebankWordDetokenizer
from ranker import Options, shares
from scipy.stats import chi2, pearsonr
from transformers import AutoModelForCausalLM, AutoTokenizer

from hf_diffnet import System, check, load_model
from hf_diffnet.analysis.checking import RARITY
from hf_diffnet.cli.main import run_guarded
from hf_diffnet.data.prose import read_text
from hf_diffnet.environment import describe_environment, peak_memory_gb
from hf_diffnet.files import write_json

NAMES = {"[MALE]": "Tom", "[FEMALE]": "Anna", "[NEUTRAL]": "Sam"}
SNAC_KINDS = {"conflict": "InconE", "repeat": "RepE"}


def _as_typed(tokenised: str) -> str:
    text = re.sub(r"\[[A-Z]+\]", lambda tag: NAMES.get(tag[0], tag[0]), tokenised)
    text = re.sub(r" ['’] (?=(?:s|t|m|d|ll|re|ve)\b)", " '", text).replace(" n 't", " n't")
    return re.sub(r" (?=[.,!?”])|(?<=“) ", "", TreebankWordDetokenizer().detokenize(text.split()))


def _rated(name: str, half: str, most: int) -> list[tuple[str, float]]:
    """ROC's prompt is its story's first sentence, and WritingPrompts' is no part of the story."""
    stories = [
        (_as_typed(f"{item['prompt'] * (name == 'roc')} {one['text']}"), float(np.mean(one["score"])))
        for item in sets.rated(f"mans_{name}", half)
        for one in item["gen"].values()
    ]
    return Random(0).sample(stories, min(most, len(stories)))


@torch.no_grad()
def _log_likelihoods(texts: list[str]) -> Iterator[float]:
    """GPT-2's, for each token: the logarithm of the perplexity, negated."""
    tokenizer, model = (kind.from_pretrained("openai-community/gpt2") for kind in (AutoTokenizer, AutoModelForCausalLM))
    for text in texts:
        ids = tokenizer(tokenizer.bos_token + text, return_tensors="pt").input_ids
        yield -model(ids, labels=ids).loss.item()


def openmeva(system: System, options: Options) -> dict[str, Any]:
    """Pearson's correlation with people's mean rating."""
    figures = {}
    for name, most in (("roc", 500), ("wp", 150)):
        texts, ratings = map(list, zip(*_rated(name, options.half, options.rows or most), strict=True))
        predictors = {
            "check": [check(text, system, progress=False).score for text in texts],
            "gpt2": list(_log_likelihoods(texts)),
            "length": [len(text.split()) for text in texts],
        }
        for key, values in predictors.items():
            found = pearsonr(values, ratings)
            figures[f"{name}_{key}"] = {
                "n": len(texts),
                "r": found.statistic,
                "interval": [*found.confidence_interval()],
            }
    return figures


def slips(system: System, options: Options) -> dict[str, Any]:
    """A chapter, the paragraph that breaks its fact, and the chapter's end. The slip is where the twins differ."""
    outcomes = defaultdict(list)
    for row in [row for row in sets.chapters(options.half) if row.get("after")][: options.rows]:
        good, twin = (row["endings"][row["kinds"].index(kind)] for kind in ("good", "contradiction"))
        start = len(row["story"]) + 2
        findings = check("\n\n".join([row["story"], twin, row["after"]]), system, progress=False).findings
        hits = [one for one in findings[:3] if 0 <= one["start"] - start < len(twin) and one["text"] not in good]
        outcomes["among_first_three"].append(bool(hits))
        outcomes["has_other_finding"].append(len(findings) > len(hits))
        if earlier := next((one["earlier"] for one in hits if one["earlier"]), None):
            fact = row["story"].index(row["fact"])
            outcomes["names_the_fact"].append(earlier["start"] < fact + len(row["fact"]) and fact < earlier["end"])
    return shares(outcomes)


def snac(system: System, options: Options) -> dict[str, Any]:
    """A finding is right if it overlaps a span that any rater marked as such an error."""
    outcomes: dict[str, list[bool]] = defaultdict(list)
    for summary in Random(0).sample(sets.rated("SNaC_data", options.half), options.rows or 30):
        text, marked = "", []
        for part in summary.values():
            for error in (error for error in part["errors"] if error["span"] in part["text"]):
                start = len(text) + part["text"].index(error["span"])
                marked.append((error["error_type"], start, start + len(error["span"])))
            text += part["text"] + "\n\n"
        findings = check(text, system, progress=False).findings
        for kind, label in SNAC_KINDS.items():
            ours, theirs = [one for one in findings if one["kind"] == kind], [one for one in marked if one[0] == label]
            meets = [[one["start"] < end and start < one["end"] for _, start, end in theirs] for one in ours]
            table = np.array(meets, bool).reshape(len(ours), len(theirs))
            outcomes[f"{kind}_precision"] += map(bool, np.any(table, 1))
            outcomes[f"{kind}_recall"] += map(bool, np.any(table, 0))
    return shares({name: won for name, won in outcomes.items() if won})


def _opening(name: str, words: int) -> str:
    lines = read_text(sets.book(name)).splitlines(keepends=True)
    return "".join(lines[: int(np.searchsorted(np.cumsum([len(line.split()) for line in lines]), words)) + 1])


def books(system: System, options: Options) -> dict[str, Any]:
    """The openings of two books, as one text. The memory is the process's peak so far, and the interval Poisson's."""
    runs = []
    for words in [options.rows] if options.rows else [5_000, 50_000]:
        text, started = (
            "\n* * *\n".join(_opening(name, words // 2) for name in sets.BOOKS[options.half]),
            time.perf_counter(),
        )
        kinds = Counter(finding["kind"] for finding in check(text, system).findings)
        count, thousands = kinds.total(), len(text.split()) / 1000
        interval = np.nan_to_num(chi2.ppf([0.025, 0.975], [2 * count, 2 * count + 2])) / 2 / thousands
        timing = {"seconds": round(time.perf_counter() - started, 1), "peak_memory_gb": peak_memory_gb()}
        rate = {"findings": kinds, "in_1000_words": count / thousands, "interval": interval.tolist()}
        runs.append({"words": len(text.split()), **timing, **rate})
    return {"books": sets.BOOKS[options.half], "runs": runs}


MEASUREMENTS = {measure.__name__: measure for measure in (openmeva, slips, snac, books)}


def run(options: Options) -> None:
    system = load_model(options.model)
    settings = {"model": options.model, "dtype": "float32", "half": options.half, "rarity": RARITY}
    for name in options.names:
        figures = {"figures": MEASUREMENTS[name](system, options)}
        write_json(Path(options.output_dir, f"{name}.json"), settings | figures | describe_environment())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="+", choices=MEASUREMENTS)
    parser.add_argument("--model", default="builtin:ranker")
    parser.add_argument("--half", choices=sets.HALVES, default="reporting")
    parser.add_argument("--rows", type=int, help="only this many stories, or words of the books")
    parser.add_argument("--output-dir", default="results/check")
    given = parser.parse_args()
    sys.exit(run_guarded(lambda: run(given)))
