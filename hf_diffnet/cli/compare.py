"""`hf-diffnet compare`."""

import argparse

from .options import (
    MODEL_HELP,
    add_data_options,
    add_model_options,
    add_report_options,
    check_outputs,
    loading_options,
    read_options,
    show_report,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", nargs="+", metavar="MODEL", help=f"two or more, each {MODEL_HELP}")
    parser.add_argument("--data", required=True, metavar="DATA", help="the rows to score, with their answers")
    parser.add_argument("--no-hard-rows", action="store_true", help="skip the hard rows, which take minutes to find")
    parser.add_argument("--seed", type=int, default=0, help="for the hard rows and the intervals (default: 0)")
    add_model_options(parser)
    add_report_options(parser)
    add_data_options(parser)


def run(arguments: argparse.Namespace) -> None:
    check_outputs(arguments, [arguments.output], arguments.models)

    from ..analysis.comparison import compare_models

    report = compare_models(
        arguments.models,
        arguments.data,
        options=read_options(arguments),
        hard_rows=not arguments.no_hard_rows,
        seed=arguments.seed,
        **loading_options(arguments),
    )
    show_report(report, arguments)
