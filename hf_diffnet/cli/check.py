"""hf-diffnet check"""

import argparse
import json
from pathlib import Path

from ..data import limits
from ..data.prose import read_text
from ..errors import DataError
from ..files import write_text
from .options import add_model_options, add_report_options, check_outputs, exit_status, failing_kinds, load
from .process import outliving_readers


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a story as text or Markdown, or - for standard input")
    parser.add_argument("--model", help="a folder or a Hub id, of a model that has a fit (default: builtin:ranker)")
    parser.add_argument(
        "--fail-on", metavar="any|KIND,...", help="exit with status 1 on such a finding: conflict, repeat or misfit"
    )
    add_report_options(parser)
    add_model_options(parser, stored=False)


def run(arguments: argparse.Namespace) -> int:
    from ..analysis.check_report import KINDS, one_page
    from ..analysis.checking import Checking

    failing = failing_kinds(arguments, KINDS)
    check_outputs(
        arguments, [arguments.output], [arguments.model], [Path(name).expanduser() for name in arguments.files]
    )
    stories = []
    for name in arguments.files:
        text = read_text(name, limits.STORY_CHARACTERS)
        try:
            stories.append((name, Checking(text)))
        except DataError as error:
            raise DataError(f"{name}: {error}") from error

    system, reports = load(arguments.model, arguments), []
    with outliving_readers():  # the page and the status are still to come
        for name, story in stories:
            reports.append(report := story.report(system.judge, progress=True))
            report.name = name
            print(json.dumps({"file": name, **report.to_dict()}) if arguments.json else report, flush=True)
    if arguments.output:
        write_text(arguments.output, one_page(reports))
    return exit_status(failing, (finding for report in reports for finding in report.findings))
