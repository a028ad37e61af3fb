"""Time a recipe's training against what a user would write instead: AutoModelForMultipleChoice with Trainer.

Both get the same encoder, frozen layers, rows, batch size, precision and threads, with dynamic padding and batches
grouped by length. They take turns, each in a fresh process. Run it on an idle machine:

    python scripts/benchmarks/speed.py fast --set precision=bf16 --output results/speed/train-fast-bf16.json
"""

import argparse
import os
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

import stock_peer
import torch

from hf_diffnet import load_examples, load_recipe
from hf_diffnet.cli.main import run_guarded
from hf_diffnet.cli.process import tune_process
from hf_diffnet.data.examples import Example
from hf_diffnet.data.overlap import hold_out
from hf_diffnet.environment import describe_environment, peak_memory_gb
from hf_diffnet.errors import RecipeError
from hf_diffnet.files import write_json
from hf_diffnet.recipes import parse_assignments, publishable
from hf_diffnet.training.run import train

UNFROZEN = "peer, nothing frozen"


def train_once(side: str, recipe: Any, rows: list[Example]) -> dict[str, Any]:
    """The time is that of the steps, without loading or saving the model."""
    with tempfile.TemporaryDirectory() as folder:
        if side == "ours":
            tune_process(trains=True)  # as the command does
            seconds = train(recipe, train=rows, output_dir=folder)["training_seconds"]
        else:
            seconds = stock_peer.train(recipe, rows, Path(folder), frozen=side != UNFROZEN)
    if not seconds:
        raise RecipeError("Training was too short to time. Raise --steps.")
    return {"stories_per_second": len(rows) * recipe.epochs / seconds, "peak_memory_gb": peak_memory_gb()}


def summary(runs: list[dict[str, Any]]) -> dict[str, Any]:
    medians = {key: round(statistics.median(run[key] for run in runs), 4) for key in runs[0]}
    return medians | {"each_round": [round(run["stories_per_second"], 2) for run in runs]}


def benchmark(arguments: argparse.Namespace) -> dict[str, Any]:
    changes = {"validation_fraction": 0, "epochs": 1, "checkpoint_steps": 10**6, "precision": "fp32"}
    recipe: Any = load_recipe(arguments.recipe, **changes | parse_assignments(arguments.set))
    if recipe.precision not in ("fp32", "bf16"):
        raise RecipeError(f"precision is {recipe.precision}. Both sides must train in fp32 or in bf16.")
    kept, _ = hold_out(load_examples(arguments.data), 0.2, seed=0)
    rows = kept[: arguments.steps * recipe.batch_size * recipe.gradient_accumulation]
    runs: dict[str, list[dict[str, Any]]] = {side: [] for side in ["peer", "ours"] + [UNFROZEN] * arguments.unfrozen}
    for _ in range(arguments.rounds):
        for side, finished in runs.items():
            with patch.dict(os.environ), ProcessPoolExecutor(1, get_context("spawn")) as pool:
                if side == "ours":
                    tune_process(trains=False)  # the variables, which the new process needs before it imports torch
                finished.append(pool.submit(train_once, side, recipe, rows).result())
    sides = {side: summary(finished) for side, finished in runs.items()}
    for figures in sides.values():
        figures["ratio"] = round(figures["stories_per_second"] / sides["peer"]["stories_per_second"], 2)
    settings = {"training_rows": len(rows), "rounds": arguments.rounds, "data": arguments.data}
    return {"recipe": publishable(recipe), **settings, "training": sides, **describe_environment()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--data", default="v1.0:val", help="rows with two endings each")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--unfrozen", action="store_true", help="also time the peer with nothing frozen")
    parser.add_argument("--output", required=True)
    options = parser.parse_args()
    if torch.cuda.is_available():
        parser.error("This benchmark times the CPU. Hide the GPU with CUDA_VISIBLE_DEVICES=")
    sys.exit(run_guarded(lambda: write_json(options.output, benchmark(options))))
