"""The options that give `predict` and `explain` their stories: a file, or one story typed out."""

import argparse
from collections.abc import Iterable

from ..data.examples import UNKNOWN, Example
from ..data.sources import iter_examples, load_examples
from ..errors import DataError
from .data_options import add_data_options, read_options


def add_story_options(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--data", metavar="DATA", help="a file, with or without answers, or a split such as v1.5:test")
    source.add_argument("--story", metavar="TEXT", help="one story, with two or more --ending")
    parser.add_argument("--ending", action="append", default=[], metavar="TEXT", help="one of that story's endings")
    add_data_options(parser)


def given_examples(arguments: argparse.Namespace) -> Iterable[Example]:
    """The examples. A file streams, and its faults are raised by the end of the pass."""
    if arguments.data is not None:
        if arguments.ending:
            raise DataError("--ending goes with --story. With --data, the file holds the endings.")
        return iter_examples(arguments.data, read_options(arguments))
    if len(arguments.ending) < 2:
        raise DataError(f"--story needs two or more --ending, and got {len(arguments.ending)}.")
    typed = {"--story": arguments.story} | {f"--ending {n}": text for n, text in enumerate(arguments.ending, start=1)}
    for option, text in typed.items():
        if not text.strip():
            raise DataError(f"{option} is empty.")
    return load_examples([{"id": "0", "story": [arguments.story], "endings": arguments.ending, "label": UNKNOWN}])
