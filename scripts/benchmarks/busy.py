"""Time training alone and beside three busy processes, with OpenMP's own waiting and with the command's.

python scripts/benchmarks/busy.py fast --output results/speed/busy.json

Run it on an idle machine.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack

from hf_diffnet.cli.process import SPINS
from hf_diffnet.environment import describe_environment
from hf_diffnet.files import write_json

OPENMP_SPINS = 300_000
OTHERS = 3


def training_seconds(recipe: str, steps: int, spins: int, others: int) -> float:
    with ExitStack() as stack:
        words = ["train", "--recipe", recipe, "--train", "v1.0:val", "--max-steps", str(steps), "--json"]
        words += ["--set", "validation_fraction=0", "--output-dir", stack.enter_context(tempfile.TemporaryDirectory())]
        for _ in range(others):
            stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill)
        environment = os.environ | {"GOMP_SPINCOUNT": str(spins)}
        printed = subprocess.check_output([sys.executable, "-m", "hf_diffnet", *words], env=environment)
    return json.loads(printed)["training_seconds"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe")
    parser.add_argument("--steps", type=int, default=15)
    parser.add_argument("--output", required=True)
    given = parser.parse_args()
    runs = [
        {"spins": spins, "others": others, "seconds": training_seconds(given.recipe, given.steps, spins, others)}
        for others in (0, OTHERS)
        for spins in (OPENMP_SPINS, SPINS)
    ]
    write_json(given.output, {"recipe": given.recipe, "steps": given.steps, "runs": runs, **describe_environment()})
