"""The options of every command that reads DATA."""

import argparse

from ..data.options import ReadOptions


def add_data_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "reading DATA",
        "DATA is a file, a named split such as v1.0:test, hub:ID[:CONFIG]:SPLIT, sample:train or sample:test.",
    )
    group.add_argument("--data-dir", metavar="DIR", help="the folder of the named splits (default: $HF_DIFFNET_DATA)")
    for name, holds in (("story", "the story, or one of its sentences"), ("ending", "an ending, or a list of them")):
        group.add_argument(
            f"--{name}-column", metavar="NAME", action="append", help=f"the column of {holds}; repeat it for several"
        )
    group.add_argument("--label-column", metavar="NAME", help="the column of the answer: a number, letter or text")
    group.add_argument("--label-base", type=int, choices=(0, 1), help="the number that means the first ending")


def read_options(arguments: argparse.Namespace) -> ReadOptions:
    return ReadOptions(
        data_dir=arguments.data_dir,
        story_column=tuple(arguments.story_column) if arguments.story_column else None,
        ending_column=tuple(arguments.ending_column) if arguments.ending_column else None,
        label_column=arguments.label_column,
        label_base=arguments.label_base,
    )
