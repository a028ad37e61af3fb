"""Score the same rows with lm-evaluation-harness and with this package, and compare the picks and the times.

`make check-harness` gives the harness an environment of its own, and runs this. Run it on an idle machine.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from public_sets import benchmark_rows

from hf_diffnet import load_examples, load_model
from hf_diffnet.data.examples import Example
from hf_diffnet.data.writing import write_rows
from hf_diffnet.environment import describe_environment
from hf_diffnet.files import write_json

METRICS = {"sum": "acc", "per-char": "acc_norm"}
TASK = {
    "task": "endings",
    "dataset_path": "json",
    "test_split": "test",
    "output_type": "multiple_choice",
    "doc_to_text": "{{story|join(' ')}}",
    "doc_to_choice": "endings",
    "doc_to_target": "label",
    "metric_list": [{"metric": metric} for metric in METRICS.values()],
}


def run_harness(rows: list[Example], batch: int, folder: Path, options: argparse.Namespace) -> tuple[Path, Any]:
    write_rows(folder / "rows.jsonl", rows)
    files = {"dataset_kwargs": {"data_files": {"test": str(folder / "rows.jsonl")}, "cache_dir": str(folder)}}
    (folder / "task.yaml").write_text(yaml.safe_dump(TASK | files))
    command = [
        *(options.python, Path(__file__).with_name("harness_peer.py"), "--model", "hf", "--device", "cpu"),
        *("--model_args", f"pretrained={options.model},dtype=float32", "--batch_size", str(batch)),
        *("--tasks", "endings", "--include_path", folder, "--log_samples", "--output_path", folder / str(batch)),
    ]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    (log,) = (folder / str(batch)).rglob("samples_*.jsonl")
    return log, json.loads(printed.splitlines()[-1])


def side_by_side(rows: list[Example], batches: list[int], options: argparse.Namespace) -> dict[str, Any]:
    system, runs = load_model(options.model), []
    with tempfile.TemporaryDirectory() as folder:
        for batch in batches:
            log, theirs = run_harness(rows, batch, Path(folder), options)
            started = time.perf_counter()
            sums = system.logits(rows)
            runs.append({"batch_size": batch, **theirs, "our_seconds": time.perf_counter() - started})
        lines = [json.loads(line) for line in log.read_text(encoding="utf-8").splitlines()]
        logged = load_model(f"predictions:{log}").logits(rows)
        picks = {}
        for scoring, metric in METRICS.items():
            ours, stored = (
                np.array([found["label"] for found in load_model(model, scoring=scoring).predict(rows)])
                for model in (options.model, f"predictions:{log}")
            )
            picks[scoring] = {
                "same_picks": int((ours == stored).sum()),
                "accuracy": float(np.mean(ours == [row["label"] for row in rows])),
                "harness_accuracy": float(np.mean([line[metric] for line in lines])),
            }
    gap = float(np.abs(np.concatenate(sums) - np.concatenate(logged)).max())
    return {"n": len(rows), "runs": runs, "picks": picks, "largest_difference": gap}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="a Python that has lm-eval")
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--rows", type=int, default=100, help="of v1.0 val; HellaSwag gets a tenth as many")
    parser.add_argument("--output", default="results/harness.json")
    given = parser.parse_args()
    sets = {
        "v1.0:val": side_by_side(load_examples("v1.0:val")[: given.rows], [8, 32], given),
        "HellaSwag": side_by_side(benchmark_rows("hellaswag", "dev", given.rows // 10), [8], given),
    }
    write_json(given.output, {"model": given.model, "sets": sets, **describe_environment()})
