"""hf-diffnet audit"""

import argparse
import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import DataError, DiffNetError
from ..files import refuse_overwriting_inputs, write_text
from .data_options import add_data_options, read_options

if TYPE_CHECKING:
    from ..analysis.report import Report


def add_report_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", metavar="FILE.html", help="also write the report as one self-contained page")
    parser.add_argument("--json", action="store_true", help="print one JSON object in place of the text")


def check_outputs(arguments: argparse.Namespace, data: Iterable[str | None], rows_file: str | None = None) -> None:
    """Refuse, before any work, an output that can't be written or that would replace the data or the model."""
    from ..data.sources import input_files

    inputs = [path for source in data if source for path in input_files(source, read_options(arguments))]
    if arguments.model and Path(arguments.model).is_dir():
        inputs += Path(arguments.model).iterdir()
    refuse_overwriting_inputs([arguments.output, rows_file], inputs)
    if arguments.output is not None and Path(arguments.output).is_dir():
        raise DiffNetError(f"{arguments.output!r} is a folder. Name a file to write, such as report.html.")


def show_report(report: "Report", arguments: argparse.Namespace) -> None:
    if arguments.output:
        write_text(arguments.output, report.to_html())
    print(json.dumps(report.to_dict()) if arguments.json else report)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", required=True, metavar="DATA", help="the rows to check, with their answers")
    parser.add_argument(
        "--train", metavar="DATA", help="train the ending-only classifier on these rows (default: cross-validate)"
    )
    parser.add_argument("--model", help="also probe this model: a folder or a Hub id")
    parser.add_argument("--hard-rows", metavar="FILE", help="write the rows that nothing gives away")
    parser.add_argument("--seed", type=int, default=0, help="for the folds, shuffles and tests (default: 0)")
    add_report_options(parser)
    add_data_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..data.writing import check_output_format, write_rows

    check_outputs(arguments, [arguments.data, arguments.train], arguments.hard_rows)
    if arguments.hard_rows:
        check_output_format(arguments.hard_rows)

    from ..analysis.audit import audit

    report = audit(
        arguments.data,
        train=arguments.train,
        model=arguments.model,
        options=read_options(arguments),
        hard_rows=bool(arguments.hard_rows),
        seed=arguments.seed,
    )
    if arguments.hard_rows and report.hard_rows:
        write_rows(arguments.hard_rows, report.hard_rows)
    show_report(report, arguments)
    if arguments.hard_rows and not report.hard_rows:
        raise DataError(f"{arguments.hard_rows} was not written, because the audit found no hard rows.")
