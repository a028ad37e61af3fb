"""Cross-validate changes to a recipe within v1.0 val, and keep each result in results/search/.

    python scripts/benchmarks/search.py bilstm --folds 3 --set vectors=FILE --try embedding_l2=0 \\
        --try lowercase=true,epochs=6

Besides a recipe's keys, a trial can name these. They are patched in here, so that the package has no setting that gains
nothing.

    average=SHARE     End with the mean of the weights over this last share of the steps.
    layer_decay=X     Each layer learns at X times the rate of the one above it.
    reads=all         The discriminative module compares every token, and not only the ending's.
    after=NAME+NAME   First make one pass over training rows of these benchmarks, from HF_DIFFNET_DATA/benchmarks.
"""

import argparse
import re
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from public_sets import benchmark_rows
from torch import Tensor

from hf_diffnet import train
from hf_diffnet.cli.main import run_guarded
from hf_diffnet.files import write_json
from hf_diffnet.modeling import rows_diffnet
from hf_diffnet.recipes import load_recipe, parse_assignments
from hf_diffnet.training import cross_validation, loop

# Of each benchmark in `after`. Two of them cost about as much as an epoch of Story Cloze.
FIRST_ROWS = 2000

Patch = tuple[Any, str, Any]


def average(share: str) -> Patch:
    step, means = loop.Loop._step, dict[str, Tensor]()

    def averaging(self: loop.Loop, batch: list[int]) -> None:
        step(self, batch)
        count = self.progress.step - int(self.total * (1 - float(share)))
        for name, weight in self.weights.items() if count > 0 else ():
            means[name] = weight.detach().clone() if count == 1 else means[name].lerp_(weight.detach(), 1 / count)
        if self.progress.step == self.total:
            self._set_weights(means)

    return loop.Loop, "_step", averaging


def layer_decay(factor: str) -> Patch:
    make = loop.make_optimizer

    def decayed(weights: dict[str, Any], *arguments: Any) -> Any:
        layers = {w: int(found[1]) + 1 for name, w in weights.items() if (found := re.search(r"\.layer\.(\d+)", name))}
        top = max(layers.values())
        depths = {w: 0 if name.startswith("head.") else top - layers.get(w, 0) for name, w in weights.items()}
        groups = [
            group | {"params": [weight], "lr": group["lr"] * float(factor) ** depths[weight]}
            for group in make(weights, *arguments).param_groups
            for weight in group["params"]
        ]
        return torch.optim.AdamW(groups)

    return loop, "make_optimizer", decayed


def reads(tokens: str) -> Patch:
    paired = rows_diffnet.paired

    def every_token(*arguments: Any, **keywords: Any) -> dict[str, Any]:
        row = paired(*arguments, **keywords)
        positions = [list(range(1, len(ids))) for ids in row["input_ids"]]
        return row | {"ending_positions": positions, "ending_mask": [[1] * len(own) for own in positions]}

    return rows_diffnet, "paired", {"all": every_token}[tokens]


PATCHES = {"average": average, "layer_decay": layer_decay, "reads": reads}


def run_trial(name: str, changes: dict[str, str], data: Any, folds: int) -> dict[str, Any]:
    recipe = load_recipe(name, **{key: value for key, value in changes.items() if key not in (*PATCHES, "after")})
    with ExitStack() as stack:
        for key in PATCHES.keys() & changes.keys():
            stack.enter_context(patch.object(*PATCHES[key](changes[key])))
        if "after" in changes:
            first = stack.enter_context(tempfile.TemporaryDirectory())
            rows = [benchmark_rows(benchmark, "train", FIRST_ROWS) for benchmark in changes["after"].split("+")]
            train(recipe, train=rows, output_dir=first, epochs=1, validation_fraction=0)
            stack.enter_context(patch.object(cross_validation, "train", partial(train, start_from=first)))
        return cross_validation.cross_validate(recipe, data, folds)


def search(arguments: argparse.Namespace) -> None:
    for trial in arguments.trials:
        path = Path(arguments.output_dir, arguments.recipe, re.sub(r"[^\w.=-]+", "+", trial) + ".json")
        if not path.exists():
            changes = parse_assignments(trial.split(","))
            result = run_trial(
                arguments.recipe, parse_assignments(arguments.set) | changes, "v1.0:val", arguments.folds
            )
            write_json(path, {"tried": changes, **result})
            print(trial, result["accuracy_by_epoch"], result["loss_by_epoch"], flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recipe")
    parser.add_argument("--try", dest="trials", action="append", required=True, metavar="KEY=VALUE[,KEY=VALUE]")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="holds for every trial")
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--output-dir", default="results/search")
    sys.exit(run_guarded(lambda: search(parser.parse_args())))
