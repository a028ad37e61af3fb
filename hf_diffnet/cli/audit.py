"""hf-diffnet audit"""

import argparse
from pathlib import Path

from ..errors import DataError, DiffNetError
from .options import (
    MODEL_HELP,
    add_data_options,
    add_model_options,
    add_report_options,
    check_outputs,
    exit_status,
    failing_kinds,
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
        "--clean", metavar="FILE", help="write the rows that aren't sure copies, and the others to FILE's .dropped"
    )
    parser.add_argument("--hard-rows", metavar="FILE", help="write the rows that nothing gives away")
    parser.add_argument("--shuffle", metavar="FILE", help="write all the rows, with their endings in a random order")
    parser.add_argument(
        "--fail-on", metavar="any|KIND,...", help="exit with status 1 on such a finding, as in position,overlap"
    )
    parser.add_argument("--seed", type=int, default=0, help="for the folds, shuffles and tests (default: 0)")
    add_model_options(parser)
    add_report_options(parser)
    add_data_options(parser)


def _beside(clean: str) -> str:
    path = Path(clean)
    return str(path.parent / f"{path.stem}.dropped{path.suffix}")


def _failing_kinds(arguments: argparse.Namespace) -> set[str]:
    from ..analysis.audit.findings import KINDS

    kinds = failing_kinds(arguments, KINDS)
    for kind, needed in (("overlap", "train"), ("near_overlap", "train"), ("seen_in_training", "model")):
        if kind in kinds and not getattr(arguments, needed):
            raise DiffNetError(f"--fail-on {kind} could never fail without --{needed}.")
    return kinds


def run(arguments: argparse.Namespace) -> int:
    from ..data.writing import check_output_format, write_rows

    dropped = arguments.clean and _beside(arguments.clean)
    files = [arguments.hard_rows, arguments.shuffle, arguments.clean, dropped]
    check_outputs(arguments, [arguments.output, *files], [arguments.model, arguments.without_story])
    for path in filter(None, files):
        check_output_format(path)
    failing = _failing_kinds(arguments)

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
        shuffle=bool(arguments.shuffle),
        id_column=arguments.id_column,
        model_name=arguments.model,
    )
    written = (report.hard_rows, report.shuffled_rows, report.clean_rows, report.dropped_rows)
    for path, rows in zip(files, written, strict=True):
        if path and (rows or path == dropped):
            write_rows(path, rows or [], as_given=True)
    show_report(report, arguments)
    if arguments.hard_rows and not report.hard_rows:
        raise DataError(f"{arguments.hard_rows} was not written, because the audit found no hard rows.")
    if arguments.clean and not report.clean_rows:
        raise DataError(f"{arguments.clean} was not written, because every row was dropped. {dropped} says why.")
    return exit_status(failing, report.to_dict()["findings"])
