"""hf-diffnet explain"""

import argparse

from .options import (
    MODEL_HELP,
    add_model_options,
    add_report_options,
    add_story_options,
    check_outputs,
    given_examples,
    placed,
    show_report,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", metavar="MODEL", help=f"{MODEL_HELP} (default: builtin:ranker)")
    parser.add_argument("--first", type=int, metavar="N", help="explain only the first N rows of --data")
    add_report_options(parser)
    add_story_options(parser)
    add_model_options(parser)


def run(arguments: argparse.Namespace) -> None:
    check_outputs(arguments, [arguments.output], [arguments.model])

    from ..analysis.explanation import explain

    show_report(
        explain(placed(arguments.model, arguments), given_examples(arguments), first=arguments.first), arguments
    )
