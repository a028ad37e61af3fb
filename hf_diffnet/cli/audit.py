"""hf-diffnet audit"""

import argparse
from pathlib import Path

from ..errors import DataError
from .options import (
    MODEL_HELP,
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
    parser.add_argument("--model", help=f"also probe this model, and rank the answers that it doubts: {MODEL_HELP}")
    parser.add_argument(
        "--without-story", metavar="predictions:FILE", help="for stored predictions, those that were made with no story"
    )
    parser.add_argument(
        "--clean", metavar="FILE", help="write the rows without repeats and overlap, and the others to FILE's .dropped"
    )
    parser.add_argument("--hard-rows", metavar="FILE", help="write the rows that nothing gives away")
    parser.add_argument("--seed", type=int, default=0, help="for the folds, shuffles and tests (default: 0)")
    add_model_options(parser)
    add_report_options(parser)
    add_data_options(parser)


def _beside(clean: str) -> str:
    path = Path(clean)
    return str(path.parent / f"{path.stem}.dropped{path.suffix}")


def run(arguments: argparse.Namespace) -> None:
    from ..data.writing import check_output_format, filled_in, write_rows

    dropped = arguments.clean and _beside(arguments.clean)
    files = [arguments.hard_rows, arguments.clean, dropped]
    check_outputs(arguments, [arguments.output, *files], [arguments.model, arguments.without_story])
    for path in filter(None, files):
        check_output_format(path)

    from ..analysis.audit import audit

    report = audit(
        arguments.data,
        train=arguments.train,
        model=arguments.model and placed(arguments.model, arguments),
        options=read_options(arguments),
        hard_rows=bool(arguments.hard_rows),
        seed=arguments.seed,
        without_story=arguments.without_story and placed(arguments.without_story, arguments),
        clean=bool(arguments.clean),
    )
    for path, rows in zip(files, (report.hard_rows, report.clean_rows, report.dropped_rows), strict=True):
        if path and (rows or path == dropped):
            write_rows(path, filled_in(rows or []))
    show_report(report, arguments)
    if arguments.hard_rows and not report.hard_rows:
        raise DataError(f"{arguments.hard_rows} was not written, because the audit found no hard rows.")
    if arguments.clean and not report.clean_rows:
        raise DataError(f"{arguments.clean} was not written, because every row was dropped. {dropped} says why.")
