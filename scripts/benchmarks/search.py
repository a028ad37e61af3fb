"""Cross-validate changes to a recipe within v1.0 val, and keep each result in results/search/.

python scripts/benchmarks/search.py bilstm --folds 3 --set vectors=FILE --try embedding_l2=0 \\
    --try lowercase=true,epochs=6
"""

import argparse
import re
import sys
from pathlib import Path

from hf_diffnet.cli.main import run_guarded
from hf_diffnet.files import write_json
from hf_diffnet.recipes import load_recipe, parse_assignments
from hf_diffnet.training.cross_validation import cross_validate


def search(arguments: argparse.Namespace) -> None:
    for trial in arguments.trials:
        path = Path(arguments.output_dir, arguments.recipe, re.sub(r"[^\w.=-]+", "+", trial) + ".json")
        if not path.exists():
            changes = parse_assignments(trial.split(","))
            recipe = load_recipe(arguments.recipe, **parse_assignments(arguments.set) | changes)
            result = cross_validate(recipe, "v1.0:val", arguments.folds)
            write_json(path, {"tried": changes, **result})
            print(trial, result["accuracy_by_epoch"], result["loss_by_epoch"], flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe")
    parser.add_argument("--try", dest="trials", action="append", required=True, metavar="KEY=VALUE[,KEY=VALUE]")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="holds for every trial")
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--output-dir", default="results/search")
    sys.exit(run_guarded(lambda: search(parser.parse_args())))
