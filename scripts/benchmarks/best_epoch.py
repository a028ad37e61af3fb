"""Score the BiLSTM on v1.0 test after every epoch, and write results/best_epoch.json.

    python scripts/benchmarks/best_epoch.py --set vectors=FILE

The peaks bound what a paper could gain by choosing its "best model" on test. They choose nothing here, and no model is
kept.
"""

import argparse
import sys
import tempfile
from typing import Any

from joblib import Parallel, delayed

from hf_diffnet import train
from hf_diffnet.cli.main import run_guarded
from hf_diffnet.files import write_json
from hf_diffnet.recipes import parse_assignments

SETTINGS = {"attention": "mean", "epochs": 14, "patience": 14, "calibrate": False}


def run(seed: int, changes: dict[str, Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        return train("bilstm", train="v1.0:val", validation="v1.0:test", output_dir=folder, seed=seed, **changes)


def measure(given: argparse.Namespace) -> None:
    runs = Parallel(-1)(delayed(run)(seed, SETTINGS | parse_assignments(given.set)) for seed in range(given.seeds))
    settings = {key: runs[0][key] for key in ("recipe", "data", "input_files", "versions", "hardware")}
    accuracies = [[epoch["validation_accuracy"] for epoch in found["history"]] for found in runs]
    write_json(given.output, settings | {"test_accuracies_by_seed_and_epoch": accuracies})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--output", default="results/best_epoch.json")
    given = parser.parse_args()
    sys.exit(run_guarded(lambda: measure(given)))
