"""hf-diffnet explain"""

import argparse
from itertools import islice

from ..errors import DiffNetError
from .options import (
    add_model_options,
    add_report_options,
    add_story_options,
    check_outputs,
    given_examples,
    placed,
    show_report,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", nargs="?", metavar="MODEL", help="a folder or a Hub id (default: builtin:ranker, which has a fit)"
    )
    parser.add_argument("--first", type=int, metavar="N", help="explain only the first N rows of --data")
    add_report_options(parser)
    add_story_options(parser)
    add_model_options(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.first is not None and arguments.first < 1:
        raise DiffNetError(f"--first must be 1 or more, not {arguments.first}.")
    check_outputs(arguments, [arguments.output], [arguments.model])

    from ..analysis.explanation import explain

    model = placed(arguments.model, arguments.device, arguments.revision)
    show_report(explain(model, islice(given_examples(arguments), arguments.first)), arguments)
