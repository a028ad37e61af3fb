"""`hf-diffnet predict`."""

import argparse
import json
import tempfile
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from typing import Any

from tqdm import tqdm

from ..data.examples import Example
from ..data.problems import quote
from ..data.sources import arriving_rows, comes_through_pipe
from ..data.text import printable
from ..data.writing import check_output_format, write_rows, write_submission
from ..errors import DataError, DiffNetError
from .options import MODEL_HELP, add_model_options, add_story_options, check_outputs, given_examples, load, read_options
from .process import outliving_readers

Prediction = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    models = f"{MODEL_HELP}; several make an ensemble (default: builtin:ranker, which has a fit)"
    parser.add_argument("models", nargs="*", metavar="MODEL", help=models)
    add_story_options(parser)
    add_model_options(parser)
    parser.add_argument(
        "--min-fit",
        type=float,
        default=0.5,
        metavar="X",
        help="with a model that has a fit, say that none fits if every ending's is under X (default: 0.5)",
    )
    parser.add_argument("--output", metavar="FILE", help="write .jsonl, .json, .csv, .tsv or .parquet")
    parser.add_argument("--submission", metavar="FILE.zip", help="write the file that v1.5's leaderboard takes")
    parser.add_argument("--json", action="store_true", help="print JSON Lines")


def _check_options(arguments: argparse.Namespace) -> None:
    if not 0 <= arguments.min_fit <= 1:
        raise DiffNetError(f"--min-fit must be from 0 to 1, not {arguments.min_fit}.")
    check_outputs(arguments, [arguments.output, arguments.submission], arguments.models)
    if arguments.output:
        check_output_format(arguments.output)
    if arguments.submission and not arguments.submission.lower().endswith(".zip"):
        raise DataError(f"--submission writes a zip file, so its name must end in .zip: got {arguments.submission}.")


def _checked(rows: Iterable[Example], arguments: argparse.Namespace) -> Iterator[Example]:
    for row in rows:
        if arguments.submission and len(row["endings"]) != 2:
            raise DataError(
                f"--submission needs two endings a story, and id {quote(row['id'])} has {len(row['endings'])}."
            )
        yield row


def _predictions(arguments: argparse.Namespace) -> Iterator[Prediction]:
    """The checked rows wait on disk, so that every mistake is found before a model is loaded, in flat memory."""
    with tempfile.TemporaryFile("w+", encoding="utf-8") as waiting:

        def rows() -> Iterator[Example]:
            waiting.seek(0)
            return map(json.loads, waiting)

        sizes: Counter[int] = Counter()
        for row in _checked(given_examples(arguments, lone_endings=True, answers=False), arguments):
            print(json.dumps(row), file=waiting)
            sizes[len(row["endings"])] += 1
        system = load(arguments.models, arguments)
        if sizes[1] and not system.fit_line:  # this raises, with the places of the rows that have one ending
            deque(given_examples(arguments, answers=False), maxlen=0)
        system.check(rows())
        for row, found in tqdm(system.judged(rows()), "Scoring", sizes.total(), leave=False, unit="story", delay=2):
            yield found.to_dict(row, arguments.min_fit)


def _arriving_predictions(arguments: argparse.Namespace) -> Iterator[Prediction]:
    system = load(arguments.models, arguments)
    parts = arriving_rows(arguments.data, read_options(arguments), lone_endings=bool(system.fit_line))
    for rows in [[row for part in parts for row in part]] if system.stored else parts:
        yield from (found.to_dict(row, arguments.min_fit) for row, found in system.judged(_checked(rows, arguments)))


def _story_lines(prediction: Prediction, arguments: argparse.Namespace) -> Iterator[str]:
    for index, (ending, score) in enumerate(zip(arguments.ending, prediction["scores"], strict=True)):
        picked = index == prediction["label"]
        tie = " (a tie)" * (picked and prediction["tie"])
        fit = f"fit {prediction['fit'][index]:.2f}  " if prediction["fit"] else ""
        yield f"{'*' if picked else ' '} {score:6.1%}  {fit}{printable(ending)}{tie}"
        if conflict := prediction["conflicts"][index]:
            yield f"    This:        {printable(conflict['text'])}"
            yield f"    contradicts: {printable(conflict['earlier'])}"
    if prediction["cut"]:
        yield "The text was longer than this model takes, and was cut."
    if prediction["none_fits"]:
        yield f"None fits: every fit is under {arguments.min_fit:g}."


def _row_line(prediction: Prediction) -> str:
    label, fits = prediction["label"], prediction["fit"]
    fit = f"fit {' '.join(f'{each:.2f}' for each in fits)}  " if fits else ""
    notes = (
        " (a tie)" * prediction["tie"] + " (none fits)" * bool(prediction["none_fits"]) + " (cut)" * prediction["cut"]
    )
    return printable(
        f"{prediction['id']}  [{label}] {prediction['scores'][label]:6.1%}  {fit}{prediction['ending']}{notes}"
    )


def _shown(predictions: Iterable[Prediction], arguments: argparse.Namespace) -> Iterator[Prediction]:
    for prediction in predictions:
        if arguments.json:
            print(json.dumps(prediction), flush=True)
        elif arguments.story is not None:
            print(*_story_lines(prediction, arguments), sep="\n")
        elif not (arguments.output or arguments.submission):
            print(_row_line(prediction), flush=True)
        yield prediction


def run(arguments: argparse.Namespace) -> None:
    _check_options(arguments)
    # With --ending beside it, DATA takes the other way, which refuses the two together.
    is_piped = arguments.data is not None and comes_through_pipe(arguments.data) and not arguments.ending
    with outliving_readers() if arguments.output or arguments.submission else nullcontext():
        stream: Iterable[Prediction] = _shown(
            (_arriving_predictions if is_piped else _predictions)(arguments), arguments
        )
        if arguments.output and arguments.submission:
            stream = list(stream)
        if arguments.output:
            write_rows(arguments.output, stream)
        if arguments.submission:
            write_submission(arguments.submission, stream)
        deque(stream, maxlen=0)
