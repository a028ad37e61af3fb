"""`hf-diffnet predict`."""

import argparse
import json
from collections.abc import Iterable, Iterator
from typing import Any

from tqdm.auto import tqdm

from ..data.problems import quote
from ..data.text import printable
from ..data.writing import check_output_format, write_rows, write_submission
from ..errors import DataError
from .options import add_story_options, check_outputs, given_examples

Prediction = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    models = "a folder or a Hub id; several make an ensemble (default: an untrained NLI model)"
    parser.add_argument("models", nargs="*", metavar="MODEL", help=models)
    add_story_options(parser)
    parser.add_argument("--output", metavar="FILE", help="write .jsonl, .json, .csv, .tsv or .parquet")
    parser.add_argument("--submission", metavar="FILE.zip", help="write the file that v1.5's leaderboard takes")
    parser.add_argument("--json", action="store_true", help="print JSON Lines")


def _check(arguments: argparse.Namespace) -> int:
    """Find every mistake before a model is loaded, and count the rows."""
    check_outputs(arguments, [arguments.output, arguments.submission], arguments.models)
    if arguments.output:
        check_output_format(arguments.output)
    if arguments.submission and not arguments.submission.lower().endswith(".zip"):
        raise DataError(f"--submission writes a zip file, so its name must end in .zip: got {arguments.submission}.")
    count = 0
    for row in given_examples(arguments):
        count += 1
        if arguments.submission and len(row["endings"]) != 2:
            raise DataError(
                f"--submission needs two endings a story, and id {quote(row['id'])} has {len(row['endings'])}."
            )
    return count


def _shown(predictions: Iterable[Prediction], arguments: argparse.Namespace) -> Iterator[Prediction]:
    for prediction in predictions:
        label, scores, tie = prediction["label"], prediction["scores"], " (a tie)" * prediction["tie"]
        if arguments.json:
            print(json.dumps(prediction))
        elif arguments.story is not None:
            for index, (ending, score) in enumerate(zip(arguments.ending, scores, strict=True)):
                print(f"{'*' if index == label else ' '} {score:6.1%}  {printable(ending)}{tie * (index == label)}")
        elif not (arguments.output or arguments.submission):
            print(
                f"{printable(prediction['id'])}  [{label}] {scores[label]:6.1%}  {printable(prediction['ending'])}{tie}"
            )
        yield prediction


def run(arguments: argparse.Namespace) -> None:
    count = _check(arguments)

    from ..loading import load_model

    predictions = _shown(load_model(arguments.models).predict(given_examples(arguments)), arguments)
    stream: Iterable[Prediction] = tqdm(predictions, total=count, desc="Scoring", unit="story", leave=False, delay=2)
    if arguments.output and arguments.submission:
        stream = list(stream)
    if arguments.output:
        write_rows(arguments.output, stream)
    if arguments.submission:
        write_submission(arguments.submission, stream)
    if not (arguments.output or arguments.submission):
        for _ in stream:
            pass
