"""Measure the audit on real and on simulated data, and write results/audit/*.json. Needs HF_DIFFNET_DATA.

python scripts/benchmarks/audit_findings.py [findings] [hard_rows] [false_alarms] [power]
"""

import argparse
from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from hf_diffnet.analysis.audit import audit
from hf_diffnet.analysis.audit.findings import GUESSED, KINDS
from hf_diffnet.data.examples import Example
from hf_diffnet.data.sources import load_examples
from hf_diffnet.data.text import wording
from hf_diffnet.environment import describe_environment
from hf_diffnet.files import write_json
from hf_diffnet.statistics import wilson_interval

SEED = 0
FRESH_SEEDS = (1, 2, 3, 4, 5)
PLANTED_WORD = "indeed"
SIMULATED_ROWS = 100
DESIGNS = ("independent", "mirrored", "borrowed", "repeated")
REPEATS = 4
# For each column of the table of false alarms: the endings in a row, whether there is training data, and the trials.
NULL_CASES = ((2, False, 150), (4, False, 100), (2, True, 40))
# Each cue, and the share of the rows that it is planted in.
CUES = (("word", 0.05), ("word", 0.1), ("position", 0.3), ("shortest", 0.3))
POWER_TRIALS = 20


def without_text(findings: dict[str, Any]) -> dict[str, Any]:
    """An audit's findings with no sentence of the data, and with counts for its lists of ids."""
    del findings["overlap_ids"], findings["near_overlap_ids"]
    for feature in findings["features"]:
        del feature["example"]
    findings["findings"] = [finding["kind"] for finding in findings["findings"]]
    return {**findings, "repeats": {kind: len(ids) for kind, ids in findings["repeats"].items()}}


def _found_a_cue(findings: dict[str, Any]) -> bool:
    return any(KINDS[finding["kind"]][0] == GUESSED for finding in findings["findings"])


def findings() -> dict[str, Any]:
    pairs = [("v1.0:test", "v1.0:val"), ("v1.0:val", None), ("v1.5:val", None), ("v1.5:val", "v1.0:val")]
    return {"audits": [without_text(audit(data, train=train, seed=SEED).to_dict()) for data, train in pairs]}


def hard_rows() -> dict[str, Any]:
    """Select the hard rows, then audit them again with folds that played no part in selecting them."""
    sets = []
    for data, train in [("v1.0:test", "v1.0:val"), ("v1.5:val", None)]:
        report = audit(data, train=train, hard_rows=True, seed=SEED)
        selected = report.to_dict()
        fresh = [audit(report.hard_rows or [], seed=seed).to_dict() for seed in FRESH_SEEDS]
        sets.append(
            {
                "data": data,
                "train": train,
                "rows": selected["n"],
                "fresh_audits": [
                    {key: one[key] for key in ("seed", "ending_only_accuracy")}
                    | {"found_nothing": not _found_a_cue(one)}
                    for one in fresh
                ],
                "hard_rows": {key: value for key, value in selected["hard_rows"].items() if key != "ids"},
            }
        )
    return {"sets": sets}


def _planted(row: Example) -> Example:
    endings = list(row["endings"])
    first, _, rest = endings[row["label"]].partition(" ")
    endings[row["label"]] = f"{first} {PLANTED_WORD} {rest}"
    return {**row, "endings": endings}


@cache
def _texts() -> tuple[list[list[str]], list[str]]:
    """Real stories and right endings. Dealt at random, no ending has more claim to be the answer than another."""
    rows = load_examples("v1.0:val")
    endings = {wording(ending): ending for ending in (row["endings"][row["label"]] for row in rows)}
    return [row["story"] for row in rows], list(endings.values())


def simulate(design: str, n: int, width: int, rng: np.random.Generator) -> list[Example]:
    """`n` rows of `width` endings, with no cue in their text."""
    stories, endings = _texts()
    told, dealt = np.arange(n), np.arange(n * width).reshape(n, width)  # each row's right ending comes first
    if design == "mirrored":
        dealt = (told - told % width)[:, None] + (told[:, None] + np.arange(width)) % width
    elif design == "borrowed":
        dealt = np.array([[at, *rng.choice(np.delete(told, at), width - 1, replace=False)] for at in told])
    elif design == "repeated":
        told -= told % REPEATS
        dealt[:, 0] = dealt[told, 0]
    story_of, ending_of = rng.permutation(len(stories)), rng.permutation(len(endings))
    rows: list[Example] = []
    for at in rng.permutation(n):
        order = rng.permutation(width)
        texts = [endings[ending] for ending in ending_of[dealt[at, order]]]
        rows.append(
            {"id": str(at), "story": stories[story_of[told[at]]], "endings": texts, "label": int(order.argmin())}
        )
    return rows


def _rate(outcomes: Sequence[bool]) -> dict[str, Any]:
    low, high = wilson_interval(sum(outcomes), len(outcomes))
    return {"trials": len(outcomes), "count": sum(outcomes), "ci_low": low, "ci_high": high}


def false_alarms() -> dict[str, Any]:
    """Training data is half of one simulated set, so it shares endings and stories with the audited half."""
    rng, cases = np.random.default_rng(SEED), []
    for design, (width, trained, trials) in product(DESIGNS, NULL_CASES):
        audits = []
        for seed in range(trials):
            rows = simulate(design, SIMULATED_ROWS * (1 + trained), width, rng)
            audits.append(audit(rows[:SIMULATED_ROWS], train=rows[SIMULATED_ROWS:] or None, seed=seed).to_dict())
        cases.append(
            {"design": design, "endings": width, "trained": trained}
            | _rate(list(map(_found_a_cue, audits)))
            | {"mean_ending_only_accuracy": float(np.mean([one["ending_only_accuracy"] for one in audits]))}
        )
    return {"text": "v1.0:val", "rows": SIMULATED_ROWS, "cases": cases}


def _with_cue(row: Example, cue: str) -> Example:
    if cue == "word":
        return _planted(row)
    if cue == "shortest":
        return {**row, "label": int(np.argmin([len(ending) for ending in row["endings"]]))}
    return {**row, "endings": np.roll(row["endings"], 2 - row["label"]).tolist(), "label": 2}


def _names_cue(report: dict[str, Any], cue: str) -> bool:
    if cue == "word":
        return any(feature["feature"] == PLANTED_WORD for feature in report["features"])
    return bool(report["rules"]["third" if cue == "position" else cue]["found"])


def power() -> dict[str, Any]:
    """How often the audit names the very cue that was planted, in rows of four endings."""
    rng, cases = np.random.default_rng(SEED), []
    for design, (cue, share) in product(DESIGNS[:3], CUES):
        named = []
        for seed in range(POWER_TRIALS):
            rows = simulate(design, SIMULATED_ROWS, 4, rng)
            cued = [_with_cue(row, cue) if at < share * len(rows) else row for at, row in enumerate(rows)]
            named.append(_names_cue(audit(cued, seed=seed).to_dict(), cue))
        cases.append({"design": design, "cue": cue, "share_of_rows": share} | _rate(named))
    return {"text": "v1.0:val", "rows": SIMULATED_ROWS, "endings": 4, "cases": cases}


def main(description: str | None, *measures: Callable[[], dict[str, Any]]) -> None:
    known = {measure.__name__: measure for measure in measures}
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="what to measure (default: everything)")
    parser.add_argument("--output-dir", type=Path, default=Path(__file__).parents[2] / "results" / "audit")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(known):
        parser.error(f"unknown: {', '.join(sorted(unknown))}. Choose from {', '.join(known)}.")
    for name in arguments.names or known:
        settings = {"command": f"python scripts/benchmarks/{parser.prog} {name}", "seed": SEED}
        write_json(arguments.output_dir / f"{name}.json", {**settings, **describe_environment(), **known[name]()})


if __name__ == "__main__":
    main(__doc__, findings, hard_rows, false_alarms, power)
