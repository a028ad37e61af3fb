"""Time a recipe's training against what a user would write instead: AutoModelForMultipleChoice with Trainer.

Both get the same encoder, frozen layers, rows, batch size, precision and threads, with dynamic padding and batches
grouped by length. They take turns, each in a fresh process. Run it on an idle machine:

    python scripts/benchmarks/speed.py fast --set precision=bf16 --output results/speed/train-fast-bf16.json

Both use the GPU if there is one. There each side then also scores the rows, with its weights in that precision.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

import stock_peer
import torch
import transformers

from hf_diffnet import load_examples, load_model, load_recipe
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
DTYPES = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}


def on_gpu(side: str, folder: Path, dtype: str, rows: list[Example]) -> dict[str, float]:
    """Training's peak memory, and the rate of two passes over the rows. Only the first meets their shapes anew."""
    figures = {"peak_gpu_memory_gb": torch.cuda.max_memory_allocated() / 1e9}
    score = load_model(folder, dtype=dtype).score if side == "ours" else stock_peer.scorer(folder, "cuda", dtype)
    for name in ("first_scored_per_second", "scored_per_second"):
        started = time.perf_counter()
        score(rows)  # it gives Python's numbers, so the GPU has finished
        figures[name] = len(rows) / (time.perf_counter() - started)
    return figures


def train_once(side: str, recipe: Any, rows: list[Example]) -> dict[str, Any]:
    """The time is that of the steps, without loading or saving the model."""
    with tempfile.TemporaryDirectory() as folder:
        if side == "ours":
            tune_process(trains=True)  # as the command does
            seconds = train(recipe, train=rows, output_dir=folder)["training_seconds"]
        else:
            seconds = stock_peer.train(recipe, rows, Path(folder), frozen=side != UNFROZEN)
        more = on_gpu(side, Path(folder), DTYPES[recipe.precision], rows) if stock_peer.ON_GPU else {}
    if not seconds:
        raise RecipeError("Training was too short to time. Raise --steps.")
    return {"stories_per_second": len(rows) * recipe.epochs / seconds, "peak_memory_gb": peak_memory_gb()} | more


def summary(runs: list[dict[str, Any]]) -> dict[str, Any]:
    medians = {key: round(statistics.median(run[key] for run in runs), 4) for key in runs[0]}
    return medians | {"each_round": [round(run["stories_per_second"], 2) for run in runs]}


def with_random_weights(recipe: Any, folder: str) -> Any:
    transformers.AutoTokenizer.from_pretrained(recipe.encoder).save_pretrained(folder)
    config = transformers.AutoConfig.from_pretrained(recipe.encoder)
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)  # for `nli_head`
    return load_recipe(recipe, encoder=folder)


def benchmark(arguments: argparse.Namespace, scratch: str) -> dict[str, Any]:
    changes = {"validation_fraction": 0, "epochs": 1, "checkpoint_steps": 10**6, "precision": "fp32"}
    recipe: Any = load_recipe(arguments.recipe, **changes | parse_assignments(arguments.set))
    if recipe.precision not in DTYPES or (recipe.precision == "fp16" and not stock_peer.ON_GPU):
        raise RecipeError(f"precision is {recipe.precision}. Both sides must train in fp32, bf16 or, on a GPU, fp16.")
    timed = with_random_weights(recipe, scratch) if arguments.random_weights else recipe
    kept, _ = hold_out(load_examples(arguments.data), 0.2, seed=0)
    rows = kept[: arguments.steps * recipe.batch_size * recipe.gradient_accumulation]
    runs: dict[str, list[dict[str, Any]]] = {side: [] for side in ["peer", "ours"] + [UNFROZEN] * arguments.unfrozen}
    for _ in range(arguments.rounds):
        for side, finished in runs.items():
            with patch.dict(os.environ), ProcessPoolExecutor(1, get_context("spawn")) as pool:
                if side == "ours":
                    tune_process(trains=False)  # the variables, which the new process needs before it imports torch
                finished.append(pool.submit(train_once, side, timed, rows).result())
    sides = {side: summary(finished) for side, finished in runs.items()}
    for figures in sides.values():
        figures["ratio"] = round(figures["stories_per_second"] / sides["peer"]["stories_per_second"], 2)
    settings = {"training_rows": len(rows), "rounds": arguments.rounds, "data": arguments.data}
    settings["random_weights"] = arguments.random_weights
    return {"recipe": publishable(recipe), **settings, "training": sides, **describe_environment()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--data", default="v1.0:val", help="rows with two endings each")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--unfrozen", action="store_true", help="also time the peer with nothing frozen")
    parser.add_argument("--random-weights", action="store_true", help="download only the config and the tokenizer")
    parser.add_argument("--output", required=True)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(run_guarded(lambda: write_json(options.output, benchmark(options, temporary))))
