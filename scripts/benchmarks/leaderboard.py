"""Train a recipe once on all of v1.5 val, and write the leaderboard's file for v1.5 test.

    python scripts/benchmarks/leaderboard.py bert-large --model-dir out/v1.5 --output results/leaderboard.json

That split's answers are hidden, so the model is scored on the v1.0 test rows that it hasn't seen. The leaderboard's
file, answer.zip in the model's folder, is written after that score. A stopped run goes on from its last checkpoint.
"""

import argparse
import sys
from pathlib import Path

from hf_diffnet import evaluate_model, load_examples, load_model, load_recipe, train
from hf_diffnet.cli.main import run_guarded
from hf_diffnet.cli.process import tune_process
from hf_diffnet.data.overlap import count_seen
from hf_diffnet.data.writing import write_submission
from hf_diffnet.files import write_json
from hf_diffnet.recipes import parse_assignments
from hf_diffnet.reproduction.tables import ALL_ROWS


def measure(arguments: argparse.Namespace) -> None:
    hidden, test = load_examples("v1.5:test"), load_examples("v1.0:test", answers="required")
    recipe = load_recipe(arguments.recipe, **ALL_ROWS | parse_assignments(arguments.set))
    scores = train(recipe, train="v1.5:val", output_dir=arguments.model_dir, resume=True)
    model = load_model(arguments.model_dir)
    unseen = [row for row in test if not count_seen([row], model.trained_on)]
    write_json(arguments.output, scores | {"unseen_v1.0_test": evaluate_model(model, unseen)})
    write_submission(Path(arguments.model_dir, "answer.zip"), model.predict(hidden))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recipe")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--model-dir", required=True)
    parser.add_argument("--output", required=True)
    options = parser.parse_args()
    tune_process(trains=True)  # as the train command does
    sys.exit(run_guarded(lambda: measure(options)))
