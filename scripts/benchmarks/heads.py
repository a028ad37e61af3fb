"""Whether comparing the endings helps where they differ by a word or two: three heads on PIQA.

    python scripts/benchmarks/heads.py fast --output-dir results/heads

Each ending gets a pass of its own, so that only the head can compare them. Every run trains on the same rows, for one
epoch, and is scored on all of PIQA's validation split. A finished run is skipped.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from public_sets import benchmark_rows
from rapidfuzz.distance import Levenshtein

from hf_diffnet import load_model, load_recipe, train
from hf_diffnet.cli.main import run_guarded
from hf_diffnet.environment import describe_environment
from hf_diffnet.files import write_json
from hf_diffnet.recipes import parse_assignments, publishable
from hf_diffnet.reproduction.records import pack

SETTINGS = {"layout": "story-ending", "epochs": 1, "validation_fraction": 0}
HEADS = {"plain": {"head": "linear"}, "paper": {}, "sharp": {"attention": "sharp"}}


def measure(arguments: argparse.Namespace) -> None:
    rows, scored = benchmark_rows("piqa", "train", arguments.rows), benchmark_rows("piqa", "dev")
    apart = [Levenshtein.distance(*(ending.split() for ending in row["endings"])) for row in scored]
    for seed in range(arguments.seeds):
        for name, head in HEADS.items():
            path = Path(arguments.output_dir, f"{name}-seed-{seed}.json")
            if path.exists():
                continue
            recipe = load_recipe(arguments.recipe, **SETTINGS | parse_assignments(arguments.set) | head, seed=seed)
            with tempfile.TemporaryDirectory() as folder:
                train(recipe, train=rows, output_dir=folder)
                right = pack(load_model(folder).score(scored), scored)
            figures = {"right_thousandths": right, "words_apart": " ".join(map(str, apart))}
            write_json(path, {"recipe": publishable(recipe), "rows": len(rows), **figures, **describe_environment()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recipe")
    parser.add_argument("--rows", type=int, default=4000, help="how many rows of the training split to learn from")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--output-dir", required=True)
    sys.exit(run_guarded(lambda: measure(parser.parse_args())))
