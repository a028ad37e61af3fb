"""Measure the audit on the Story Cloze Test, and write results/audit/*.json. Needs HF_DIFFNET_DATA.

python scripts/benchmarks/audit_findings.py [findings] [hard_rows] [planted_word] [shuffled_answers] [picture]
"""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hf_diffnet.analysis.audit import audit
from hf_diffnet.data.examples import Example
from hf_diffnet.data.sources import load_examples
from hf_diffnet.environment import describe_environment
from hf_diffnet.files import write_json
from hf_diffnet.statistics import wilson_interval

SEED = 0
FRESH_SEEDS = (1, 2, 3, 4, 5)
PLANTED_WORD = "indeed"
PLANTED_SHARES = (0.02, 0.1, 0.3)
SHUFFLES = 200
SMALL_SET = 200


def without_text(findings: dict[str, Any]) -> dict[str, Any]:
    """An audit's findings with no sentence of the data, and with counts for its lists of ids."""
    del findings["overlap_ids"]
    for feature in findings["features"]:
        del feature["example"]
    return {**findings, "repeats": {kind: len(ids) for kind, ids in findings["repeats"].items()}}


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
                    {key: one[key] for key in ("seed", "ending_only_accuracy", "found_nothing")} for one in fresh
                ],
                "hard_rows": selected["hard_rows"],
            }
        )
    return {"sets": sets}


def _planted(row: Example) -> Example:
    endings = list(row["endings"])
    first, _, rest = endings[row["label"]].partition(" ")
    endings[row["label"]] = f"{first} {PLANTED_WORD} {rest}"
    return {**row, "endings": endings}


def planted_word() -> dict[str, Any]:
    rows = load_examples("v1.0:val")
    trials = []
    for share in PLANTED_SHARES:
        chosen = set(np.random.default_rng(SEED).choice(len(rows), round(share * len(rows)), replace=False).tolist())
        planted = [_planted(row) if at in chosen else row for at, row in enumerate(rows)]
        listed = [feature["feature"] for feature in audit(planted, seed=SEED).to_dict()["features"]]
        rank = listed.index(PLANTED_WORD) + 1 if PLANTED_WORD in listed else None
        trials.append({"share_of_right_endings": share, "rank": rank, "top_feature": listed[0]})
    return {"data": "v1.0:val", "word": PLANTED_WORD, "trials": trials}


def _shuffle_trial(
    rows: Sequence[Example], train: Sequence[Example] | None, rng: np.random.Generator
) -> dict[str, Any]:
    quiet = 0
    for seed in range(SHUFFLES):
        labels = rng.permutation([row["label"] for row in rows]).tolist()
        shuffled = [{**row, "label": label} for row, label in zip(rows, labels, strict=True)]
        quiet += audit(shuffled, train=train, seed=seed).to_dict()["found_nothing"]
    low, high = wilson_interval(quiet, SHUFFLES)
    sizes = {"rows": len(rows), "train_rows": len(train or [])}
    return {**sizes, "shuffles": SHUFFLES, "found_nothing": quiet, "ci_low": low, "ci_high": high}


def shuffled_answers() -> dict[str, Any]:
    rows, rng = load_examples("v1.0:val"), np.random.default_rng(SEED)
    small, other = rows[:SMALL_SET], rows[SMALL_SET : 2 * SMALL_SET]
    cases = [(rows, None), (small, None), (small, other)]
    return {"data": "v1.0:val", "trials": [_shuffle_trial(data, train, rng) for data, train in cases]}


def picture() -> dict[str, Any]:
    """The figures of the report that the README shows."""
    model = "cross-encoder/nli-deberta-v3-base"
    report = audit("sample:test", train="sample:train", model=model).to_dict()
    return {"data": "sample:test", "train": "sample:train", "model": model, "report": report}


MEASUREMENTS: dict[str, Callable[[], dict[str, Any]]] = {
    measure.__name__: measure for measure in (findings, hard_rows, planted_word, shuffled_answers, picture)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="what to measure (default: everything)")
    parser.add_argument("--output-dir", type=Path, default=Path(__file__).parents[2] / "results" / "audit")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(MEASUREMENTS):
        parser.error(f"unknown: {', '.join(sorted(unknown))}. Choose from {', '.join(MEASUREMENTS)}.")
    for name in arguments.names or MEASUREMENTS:
        settings = {"command": f"python scripts/benchmarks/audit_findings.py {name}", "seed": SEED}
        write_json(
            arguments.output_dir / f"{name}.json", {**settings, **describe_environment(), **MEASUREMENTS[name]()}
        )


if __name__ == "__main__":
    main()
