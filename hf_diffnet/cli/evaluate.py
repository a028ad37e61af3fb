"""`hf-diffnet evaluate`."""

import argparse
import json
from collections.abc import Mapping
from typing import Any

from ..data.sources import load_examples
from ..data.text import printable
from .options import MODEL_HELP, add_data_options, add_model_options, load, read_options


def describe_accuracy(result: Mapping[str, Any]) -> str:
    """A model's figures in words, with what could make them mislead."""
    notes = [
        f"{result[key]:,} {words}"
        for key, words in (("ties", "tied"), ("seen_in_training", "seen in training"))
        if result[key]
    ]
    notes += ["overlap with training unknown"] * (result["seen_in_training"] is None)
    return (
        f"{result['accuracy']:.1%} of {result['n']:,} stories "
        f"(95% interval {result['ci_low']:.1%} to {result['ci_high']:.1%})" + "".join(f", {note}" for note in notes)
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", nargs="+", metavar="MODEL", help=f"{MODEL_HELP}; several make an ensemble")
    parser.add_argument(
        "--data", required=True, metavar="DATA", help="a file with answers, or a split such as v1.0:test"
    )
    parser.add_argument(
        "--against",
        metavar="MODEL",
        action="append",
        help="compare with this model, story by story; repeat it for several",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_model_options(parser)
    add_data_options(parser)


def run(arguments: argparse.Namespace) -> None:
    rows = load_examples(arguments.data, read_options(arguments), answers="required")

    from ..analysis.evaluation import describe_difference, evaluate_against

    name, others = " + ".join(arguments.models), arguments.against or []
    system = load(arguments.models, arguments)
    result, pairs = evaluate_against(
        system, [load(other, arguments, revision=None, dtype=None) for other in others], rows
    )
    if arguments.json:
        if pairs:
            comparisons = [{"name": other, **pair} for other, pair in zip(others, pairs, strict=True)]
            result |= {**pairs[-1], "name": name, "comparisons": comparisons}
        print(json.dumps(result))
        return
    print(printable(f"Accuracy: {describe_accuracy(result)}" + f", for {name}" * bool(pairs)))
    for other, pair in zip(others, pairs, strict=True):
        print(printable(f"Against:  {describe_accuracy(pair['against'])}, for {other}"))
        print(f"Difference: {describe_difference(pair['comparison'])}")
