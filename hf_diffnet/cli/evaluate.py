"""`hf-diffnet evaluate`."""

import argparse
import json
from collections.abc import Mapping
from typing import Any

from .options import add_data_options, add_model_options, placed, read_options


def describe_accuracy(result: Mapping[str, Any]) -> str:
    notes = [
        f"{result[key]:,} {words}"
        for key, words in (("ties", "tied"), ("seen_in_training", "seen in training"))
        if result[key]
    ]
    return (
        f"{result['accuracy']:.1%} of {result['n']:,} stories "
        f"(95% interval {result['ci_low']:.1%} to {result['ci_high']:.1%})" + "".join(f", {note}" for note in notes)
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "models", nargs="+", metavar="MODEL", help="a folder, a Hub id or builtin:ranker; several make an ensemble"
    )
    parser.add_argument(
        "--data", required=True, metavar="DATA", help="a file with answers, or a split such as v1.0:test"
    )
    parser.add_argument("--against", metavar="MODEL", help="compare with this model, story by story")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_model_options(parser)
    add_data_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..analysis.evaluation import evaluate_model

    result = evaluate_model(
        placed(arguments.models, arguments.device, arguments.revision),
        arguments.data,
        against=arguments.against and placed(arguments.against, arguments.device),
        options=read_options(arguments),
    )
    if arguments.json:
        print(json.dumps(result))
        return
    print(f"Accuracy: {describe_accuracy(result)}")
    if comparison := result.get("comparison"):
        difference, low, high = (100 * comparison[key] for key in ("difference", "ci_low", "ci_high"))
        print(f"Against:  {describe_accuracy(result['against'])}")
        print(
            f"Difference: {difference:+.1f} points (95% interval {low:+.1f} to {high:+.1f}, "
            f"p = {comparison['p_value']:.2g}): {comparison['verdict']}"
        )
