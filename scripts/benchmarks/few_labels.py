"""What a recipe reaches with few labelled stories, beside its NLI encoder untrained. No test split is read.

    python scripts/benchmarks/few_labels.py fast --output results/few-labels/fast.json

Each seed draws its stories from one half of the data, and every model is scored on the other half.
"""

import argparse
import sys
import tempfile
from typing import Any

import numpy as np

from hf_diffnet import evaluate_model, load_examples, load_recipe, train
from hf_diffnet.cli.main import run_guarded
from hf_diffnet.data.overlap import hold_out
from hf_diffnet.data.sources import describe_data
from hf_diffnet.environment import describe_environment
from hf_diffnet.errors import DataError
from hf_diffnet.files import write_json
from hf_diffnet.recipes import parse_assignments, publishable


def measure(arguments: argparse.Namespace) -> None:
    recipe: Any = load_recipe(arguments.recipe, nli_head=True, **parse_assignments(arguments.set))
    pool, scored = hold_out(load_examples(arguments.data, answers="required"), 0.5, seed=0)
    if max(arguments.sizes) > len(pool):
        raise DataError(f"Half of {arguments.data} is {len(pool):,} stories, so no size can be larger.")

    def accuracy(size: int, nli_head: bool, seed: int) -> float:
        rows = [pool[at] for at in np.random.default_rng(seed).permutation(len(pool))[:size]]
        with tempfile.TemporaryDirectory() as folder:
            scores = train(recipe, train=rows, test=scored, output_dir=folder, nli_head=nli_head, seed=seed)
        return scores["test"]["accuracy"]

    untrained = evaluate_model(recipe.encoder, scored)["accuracy"]
    points = [
        {"stories": size, "nli_head": head, "accuracies": [accuracy(size, head, n) for n in range(arguments.seeds)]}
        for size in arguments.sizes
        for head in (True, False)
    ]
    settings = {"recipe": publishable(recipe), "data": describe_data(arguments.data)["name"], "n": len(scored)}
    write_json(arguments.output, {**settings, "untrained": untrained, "points": points, **describe_environment()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recipe")
    parser.add_argument("--data", default="v1.0:val")
    parser.add_argument("--sizes", type=int, nargs="+", default=[32, 100])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--output", required=True)
    sys.exit(run_guarded(lambda: measure(parser.parse_args())))
