"""What `style-lm` reaches when its LSTM learns from only part of ROCStories.

    python scripts/benchmarks/corpus_size.py 3000 --output-dir results/corpus-size

Each size is a seeded sample. As in `reproduce`, one LSTM serves ten splits of v1.0 val, and each is scored on test.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from random import Random
from typing import Any

from hf_diffnet import train
from hf_diffnet.cli.main import run_guarded
from hf_diffnet.data.sources import load_corpus
from hf_diffnet.data.writing import write_rows
from hf_diffnet.environment import describe_environment
from hf_diffnet.files import write_json


def measure(size: int, splits: int, folder: Path) -> dict[str, object]:
    stories = Random(0).sample(load_corpus("rocstories:train"), size)
    write_rows(folder / "corpus.jsonl", stories)
    data: dict[str, Any] = {"train": "v1.0:val", "test": "v1.0:test"}
    pmi = train("pmi", **data, output_dir=folder / "pmi", corpus=folder / "corpus.jsonl")
    runs = [
        train("style-lm", **data, output_dir=folder / str(seed), language_model=folder / "pmi", split_seed=seed)
        for seed in range(splits)
    ]
    accuracies = {"pmi": pmi["test"]["accuracy"], "style-lm": [run["test"]["accuracy"] for run in runs]}
    return {"stories": size, **accuracies, "recipe": pmi["recipe"], **describe_environment()}


def measure_all(arguments: argparse.Namespace) -> None:
    for size in arguments.sizes:
        if not (path := Path(arguments.output_dir, f"{size}.json")).exists():
            with tempfile.TemporaryDirectory() as folder:
                write_json(path, measure(size, arguments.splits, Path(folder)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sizes", type=int, nargs="+")
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--output-dir", required=True)
    sys.exit(run_guarded(lambda: measure_all(parser.parse_args())))
