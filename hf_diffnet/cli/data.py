"""`hf-diffnet data show` and `hf-diffnet data export`."""

import argparse
import json
import shutil
import sys
import tempfile
from collections.abc import Iterator

from ..data.examples import UNKNOWN, Example
from ..data.sources import stream_rows
from ..data.text import printable
from .options import add_data_options, read_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    show = actions.add_parser("show", help="Print the rows as they were read")
    show.add_argument("data", metavar="DATA")
    show.add_argument("--json", action="store_true", help="print JSON Lines")
    add_data_options(show)
    export = actions.add_parser("export", help="Write Parquet files and a card, for datasets.load_dataset")
    export.add_argument("name", metavar="NAME", help="DATA, or v1.0, v1.5, rocstories, xstorycloze-LANGUAGE or sample")
    export.add_argument("--output-dir", metavar="DIR", required=True)
    export.add_argument("--split", default="train", help="what to call the rows of DATA (default: %(default)s)")
    add_data_options(export)


def _json_line(row: Example) -> str:
    line = json.dumps(row if row["endings"] else {"id": row["id"], "story": row["story"]}, ensure_ascii=False)
    if line.isprintable():
        return line
    return "".join(letter if printable(letter) == letter else json.dumps(letter)[1:-1] for letter in line)


def _text_lines(row: Example) -> Iterator[str]:
    yield f"id {row['id']}"
    yield from (f"    {sentence}" for sentence in row["story"])
    yield from (f"  {'*' if i == row['label'] else ' '} [{i}] {ending}" for i, ending in enumerate(row["endings"]))
    yield ""


def _show(arguments: argparse.Namespace) -> None:
    count = answered = endings = 0
    # Nothing is printed until the last row has passed, and the rows wait on disk so that memory stays flat.
    with tempfile.SpooledTemporaryFile(1 << 24, "w+", encoding="utf-8", newline="") as shown:
        for row in stream_rows(arguments.data, read_options(arguments), "story"):
            count += 1
            answered += row["label"] != UNKNOWN
            endings += len(row["endings"])
            lines = [_json_line(row)] if arguments.json else map(printable, _text_lines(row))
            shown.write("\n".join(lines) + "\n")
        shown.seek(0)
        if hasattr(sys.stdout, "reconfigure"):  # JSON is UTF-8 everywhere, and text must not fail on a narrow terminal
            sys.stdout.reconfigure(encoding="utf-8" if arguments.json else None, errors="backslashreplace")
        shutil.copyfileobj(shown, sys.stdout)
    if not arguments.json:
        print(f"Rows: {count:,}. " + (f"With an answer (*): {answered:,}." if endings else "No endings: a corpus."))


def run(arguments: argparse.Namespace) -> None:
    if arguments.action == "show":
        _show(arguments)
        return
    from ..data.builder import export_data

    arguments.data = arguments.name  # whose answers --labels holds
    options = read_options(arguments)
    sizes = export_data(arguments.name, arguments.output_dir, options.data_dir, options=options, split=arguments.split)
    for split, size in sizes.items():
        print(f"Wrote {size:,} rows of {split} to {arguments.output_dir}")
