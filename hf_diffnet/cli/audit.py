"""hf-diffnet audit"""

import argparse

from ..errors import DataError
from .options import (
    add_data_options,
    add_model_options,
    add_report_options,
    check_outputs,
    placed,
    read_options,
    show_report,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", required=True, metavar="DATA", help="the rows to check, with their answers")
    parser.add_argument(
        "--train",
        metavar="DATA",
        action="append",
        help="train the ending-only classifier on these rows; repeat it for several (default: cross-validate)",
    )
    parser.add_argument("--model", help="also probe this model: a folder, a Hub id or builtin:ranker")
    parser.add_argument("--hard-rows", metavar="FILE", help="write the rows that nothing gives away")
    parser.add_argument("--seed", type=int, default=0, help="for the folds, shuffles and tests (default: 0)")
    add_model_options(parser)
    add_report_options(parser)
    add_data_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..data.writing import check_output_format, write_rows

    check_outputs(arguments, [arguments.output, arguments.hard_rows], [arguments.model])
    if arguments.hard_rows:
        check_output_format(arguments.hard_rows)

    from ..analysis.audit import audit

    report = audit(
        arguments.data,
        train=arguments.train,
        model=arguments.model and placed(arguments.model, arguments.device, arguments.revision),
        options=read_options(arguments),
        hard_rows=bool(arguments.hard_rows),
        seed=arguments.seed,
    )
    if arguments.hard_rows and report.hard_rows:
        write_rows(arguments.hard_rows, report.hard_rows)
    show_report(report, arguments)
    if arguments.hard_rows and not report.hard_rows:
        raise DataError(f"{arguments.hard_rows} was not written, because the audit found no hard rows.")
