"""`hf-diffnet reproduce`."""

import argparse
import json

from ..recipes import parse_assignments
from ..reproduction.tables import PROBES, TABLES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tables", nargs="+", metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--output-dir", required=True, metavar="DIR", help="holds the runs; finished ones are skipped")
    parser.add_argument("--seeds", type=int, default=10, metavar="N", help="runs of each row (default: 10)")
    parser.add_argument("--rows", nargs="+", metavar="NAME", help="only these rows")
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="change each recipe that has KEY"
    )
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="runs at a time, which share the cores")
    parser.add_argument("--which-probes", nargs="+", metavar="NAME", help=f"only these probes: {', '.join(PROBES)}")
    parser.add_argument("--retrain-probes", action="store_true", help="train on the changed stories too")
    parser.add_argument("--probe-stories", type=int, metavar="N", help="probe only the first N test stories")
    parser.add_argument(
        "--dry-run", action="store_true", help="train nothing: show what is finished, and the time left"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object a table")
    parser.add_argument("--data-dir", metavar="DIR", help="the folder of the downloads (default: $HF_DIFFNET_DATA)")


def run(arguments: argparse.Namespace) -> None:
    from ..data.options import ReadOptions
    from ..reproduction.plan import reproduce
    from ..reproduction.summary import to_markdown

    summaries = reproduce(
        arguments.tables,
        arguments.output_dir,
        seeds=arguments.seeds,
        rows=arguments.rows,
        changes=parse_assignments(arguments.set),
        retrain_probes=arguments.retrain_probes,
        options=ReadOptions(data_dir=arguments.data_dir),
        dry_run=arguments.dry_run,
        jobs=arguments.jobs,
        probe_stories=arguments.probe_stories,
        probes=arguments.which_probes,
    )
    print("\n".join(map(json.dumps, summaries)) if arguments.json else "\n\n".join(map(to_markdown, summaries)))
