"""Score a Diff-Net in bf16 and in int8, and compare each with its own float32 on the same stories.

python scripts/benchmarks/precisions.py MODEL --data v1.0:test --output results/precisions/fast.json
"""

import argparse
import sys

from hf_diffnet import load_examples, load_model
from hf_diffnet.analysis.evaluation import evaluate_against
from hf_diffnet.cli.main import run_guarded
from hf_diffnet.data.sources import describe_data
from hf_diffnet.environment import describe_environment
from hf_diffnet.files import write_json
from hf_diffnet.storage.folder import SCORES, fetch, read_json

DTYPES = {"bf16": "bfloat16", "int8": "int8"}


def measure(arguments: argparse.Namespace) -> None:
    rows = load_examples(arguments.data, answers="required")
    others = [load_model(arguments.model, device="cpu", dtype=DTYPES[name]) for name in arguments.precisions]
    fp32, pairs = evaluate_against(load_model(arguments.model, device="cpu"), others, rows)
    recipe, data = read_json(fetch(arguments.model) / SCORES)["recipe"], describe_data(arguments.data)["name"]
    figures = {"fp32": fp32, **dict(zip(arguments.precisions, pairs, strict=True))}
    write_json(arguments.output, {"recipe": recipe, "data": data, **figures, **describe_environment()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a Diff-Net that `train` wrote")
    parser.add_argument("--precisions", nargs="+", choices=DTYPES, default=list(DTYPES))
    parser.add_argument("--data", required=True)
    parser.add_argument("--output", required=True)
    sys.exit(run_guarded(lambda: measure(parser.parse_args())))
