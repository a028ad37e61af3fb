"""Train on XStoryCloze's 360 English training stories, and score its test stories in other languages.

    python scripts/benchmarks/languages.py fast --set encoder=MULTILINGUAL_ENCODER --output results/languages/fast.json

XStoryCloze translates v1.0 val, so a model that was trained on all of val has seen every one of its test stories.
"""

import argparse
import sys
import tempfile

from hf_diffnet import evaluate_model, load_examples, load_model, load_recipe, train
from hf_diffnet.cli.main import run_guarded
from hf_diffnet.files import write_json
from hf_diffnet.recipes import parse_assignments


def measure(arguments: argparse.Namespace) -> None:
    recipe = load_recipe(arguments.recipe, **parse_assignments(arguments.set))
    tests = {language: load_examples(f"xstorycloze-{language}:eval") for language in arguments.languages}
    with tempfile.TemporaryDirectory() as folder:
        scores = train(recipe, train="xstorycloze-en:train", output_dir=folder)
        system = load_model(folder)
        languages = {language: evaluate_model(system, rows) for language, rows in tests.items()}
    write_json(arguments.output, scores | {"languages": languages})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recipe")
    parser.add_argument("--languages", nargs="+", default=["es", "eu", "zh"])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--output", required=True)
    sys.exit(run_guarded(lambda: measure(parser.parse_args())))
