"""Export a trained Diff-Net with --int8, and compare its accuracy with the original's on the same stories.

python scripts/benchmarks/int8_accuracy.py MODEL --data v1.0:test --output results/export/fast.json
"""

import argparse
import sys
import tempfile
from pathlib import Path

from hf_diffnet import evaluate_model, export_model
from hf_diffnet.cli.main import run_guarded
from hf_diffnet.data.sources import describe_data
from hf_diffnet.environment import describe_environment
from hf_diffnet.files import write_json
from hf_diffnet.hub.folder import SCORES, read_json


def measure(arguments: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        export_model(arguments.model, folder, int8=True)
        settings = {
            "recipe": read_json(Path(folder, SCORES))["recipe"],
            "data": describe_data(arguments.data)["name"],
        }
        found = evaluate_model(folder, arguments.data, against=arguments.model)
    write_json(arguments.output, settings | found | describe_environment())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a folder that `train` wrote")
    parser.add_argument("--data", required=True)
    parser.add_argument("--output", required=True)
    sys.exit(run_guarded(lambda: measure(parser.parse_args())))
