"""Time a recipe against what a user would write instead: AutoModelForMultipleChoice with Trainer.

Both get the same encoder, rows, batch size, precision and threads, with dynamic padding and batches grouped by
length. They take turns, each in a fresh process. `--set precision=bf16` is for training: scoring stays in fp32.
Run it on an idle machine:

    python scripts/benchmarks/speed.py fast --output results/speed/fast.json
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import stock_peer
import torch

from hf_diffnet import export_model, load_examples, load_model, load_recipe
from hf_diffnet.cli.main import run_guarded
from hf_diffnet.data.examples import Example
from hf_diffnet.data.overlap import hold_out
from hf_diffnet.environment import describe_environment, peak_memory_gb
from hf_diffnet.errors import RecipeError
from hf_diffnet.files import write_json
from hf_diffnet.modeling.products_diffnet import MKL_IS_SLOW, faster_products
from hf_diffnet.recipes import parse_assignments, publishable
from hf_diffnet.statistics import accuracy
from hf_diffnet.training.run import train

Scorer = Callable[[list[Example]], Any]


def train_once(side: str, recipe: Any, rows: list[Example], folder: Path) -> dict[str, Any]:
    """The time is that of the steps, with our checkpoints, and without loading or saving the model."""
    if side == "peer":
        seconds = stock_peer.train(recipe, rows, folder)
    else:
        unfrozen = {"freeze_embeddings": False, "frozen_fraction": 0} if side == "ours, nothing frozen" else {}
        seconds = train(load_recipe(recipe, **unfrozen), train=rows, output_dir=folder, overwrite=True)[
            "training_seconds"
        ]
    if not seconds:
        raise RecipeError("Training was too short to time. Raise --steps.")
    return {"stories_per_second": len(rows) * recipe.epochs / seconds, "peak_memory_gb": peak_memory_gb()}


def with_eight_endings(rows: list[Example]) -> list[Example]:
    return [
        {**row, "endings": [e for k in range(4) for e in rows[(at - k) % len(rows)]["endings"]]}
        for at, row in enumerate(rows)
    ]


def with_our_products(score: Scorer) -> Scorer:
    def scorer(rows: list[Example]) -> Any:
        with torch.no_grad(), faster_products(torch.empty(0)):
            return score(rows)

    return scorer


def compiled(folder: Path, rows: list[Example]) -> tuple[Scorer, float]:
    """Our scorer under torch.compile, and the seconds of its first pass over `rows`, which compiles it."""
    system: Any = load_model(folder, device="cpu")
    system.model.compile(dynamic=True)
    started = time.perf_counter()
    system.score(rows)
    return system.score, round(time.perf_counter() - started, 1)


def time_scoring(scorers: dict[str, Scorer], rows: list[Example], rounds: int) -> dict[str, Any]:
    rates: dict[str, list[float]] = {side: [] for side in scorers}
    accuracies = {}
    for score in scorers.values():
        score(rows[:8])
    for _ in range(rounds):
        for side, score in scorers.items():
            started = time.perf_counter()
            scores = score(rows)
            rates[side].append(len(rows) / (time.perf_counter() - started))
            accuracies[side] = accuracy(scores, [row["label"] for row in rows])["accuracy"]
    return {
        side: summary([{"stories_per_second": r, "accuracy": accuracies[side]} for r in rates[side]])
        for side in scorers
    }


def summary(runs: list[dict[str, Any]]) -> dict[str, Any]:
    medians = {key: round(statistics.median(run[key] for run in runs), 4) for key in runs[0]}
    return medians | {"each_round": [round(run["stories_per_second"], 2) for run in runs]}


def benchmark(arguments: argparse.Namespace, scratch: Path) -> dict[str, Any]:
    changes = {"validation_fraction": 0, "epochs": 1, "checkpoint_steps": 10**6, "precision": "fp32"}
    recipe: Any = load_recipe(arguments.recipe, **changes | parse_assignments(arguments.set))
    if recipe.precision not in ("fp32", "bf16"):
        raise RecipeError(f"precision is {recipe.precision}. Both sides must train in fp32 or in bf16.")
    kept, held = hold_out(load_examples(arguments.data), 0.2, seed=0)
    rows, held = kept[: arguments.steps * recipe.batch_size * recipe.gradient_accumulation], held[: arguments.stories]

    runs: dict[str, list[dict[str, Any]]] = {"peer": [], "ours": [], "ours, nothing frozen": []}
    for _ in range(arguments.rounds):
        for side, finished in runs.items():
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                finished.append(pool.submit(train_once, side, recipe, rows, scratch / side).result())

    scorers = {"peer": stock_peer.scorer(scratch / "peer"), "ours": load_model(scratch / "ours", device="cpu").score}
    if MKL_IS_SLOW:
        scorers["peer, oneDNN"] = with_our_products(scorers["peer"])
    others, compiling = {}, {}
    if arguments.compile:
        others["ours, compiled"], compiling["first_compiled_pass_seconds"] = compiled(scratch / "ours", held)
    for name, int8 in (("ONNX", False), ("ONNX int8", True)) if arguments.onnx else ():
        export_model(scratch / "ours", scratch / name, int8=int8)
        others[f"peer, {name}"] = stock_peer.onnx_scorer(scratch / "peer", scratch / f"{name}.onnx", int8)
        others[f"ours, {name}"] = load_model(scratch / name).score
    figures = {
        "training": {side: summary(finished) for side, finished in runs.items()},
        "scoring": time_scoring(scorers | others, held, arguments.rounds),
        "scoring_8_endings": time_scoring(scorers, with_eight_endings(held[: len(held) // 4]), arguments.rounds),
    }
    for sides in figures.values():
        for side in sides.values():
            side["ratio"] = round(side["stories_per_second"] / sides["peer"]["stories_per_second"], 2)
    for side in figures["scoring_8_endings"].values():
        del side["accuracy"]  # the added endings are other stories'
    settings = {
        "training_rows": len(rows),
        "scored_rows": len(held),
        "rounds": arguments.rounds,
        "data": arguments.data,
    }
    return {"recipe": publishable(recipe), **settings, **figures, **compiling, **describe_environment()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--data", default="v1.0:val", help="rows with two endings each")
    parser.add_argument("--steps", type=int, default=24)
    parser.add_argument("--stories", type=int, default=320, help="held-out rows to score")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--onnx", action="store_true", help="also time both sides on ONNX Runtime")
    parser.add_argument("--compile", action="store_true", help="also time our scoring under torch.compile")
    parser.add_argument("--output", required=True)
    options = parser.parse_args()
    if torch.cuda.is_available():
        parser.error("This benchmark times the CPU. Hide the GPU with CUDA_VISIBLE_DEVICES=")
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(run_guarded(lambda: write_json(options.output, benchmark(options, Path(temporary)))))
