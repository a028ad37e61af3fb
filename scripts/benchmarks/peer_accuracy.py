"""Train the speed benchmark's peer in full, on the rows that a recipe trains on, and score it on a test split.

python scripts/benchmarks/peer_accuracy.py fast --output results/peer/fast.json
"""

import argparse
import sys
import tempfile
from pathlib import Path

import stock_peer
from scipy.special import softmax

from hf_diffnet import load_recipe
from hf_diffnet.cli.main import run_guarded
from hf_diffnet.environment import describe_environment
from hf_diffnet.files import write_json
from hf_diffnet.recipes import parse_assignments, publishable
from hf_diffnet.reproduction.records import pack
from hf_diffnet.statistics import accuracy
from hf_diffnet.training.inputs import read_splits


def measure(arguments: argparse.Namespace) -> None:
    recipe = load_recipe(arguments.recipe, **parse_assignments(arguments.set))
    splits = read_splits(recipe, {"train": arguments.train, "test": arguments.test}, None)
    with tempfile.TemporaryDirectory() as folder:
        stock_peer.train(recipe, splits.train, Path(folder))
        scores = softmax(stock_peer.scorer(Path(folder))(splits.test), axis=1)
    settings = {"recipe": publishable(recipe), "data": splits.description, "training_rows": len(splits.train)}
    figures = {
        "test": accuracy(scores, [row["label"] for row in splits.test]),
        "right_thousandths": pack(scores, splits.test),
    }
    write_json(arguments.output, settings | figures | describe_environment())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recipe", help="gives the encoder, epochs, batch size, warm-up, weight decay and seed")
    parser.add_argument("--train", default="v1.0:val")
    parser.add_argument("--test", default="v1.0:test", help="rows with two endings each")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--output", required=True)
    sys.exit(run_guarded(lambda: measure(parser.parse_args())))
