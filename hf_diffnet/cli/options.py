"""The options that several commands share."""

import argparse
import json
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..data.examples import Example
from ..data.options import NoAnswers, ReadOptions
from ..data.sources import input_files, stream_rows
from ..errors import DataError, DiffNetError
from ..files import refuse_overwriting_inputs, write_text
from ..storage.folder import model_files
from .process import outliving_readers

if TYPE_CHECKING:
    from ..analysis.report import Report
    from ..systems.base import System

MODEL_HELP = "a folder, a Hub id, builtin:ranker or predictions:FILE"
DTYPES = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16", "int8": "int8"}


def add_data_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "reading DATA",
        "DATA is a file, - for standard input, a named split such as v1.0:test, hub:ID[:CONFIG]:SPLIT, "
        "sample:train or sample:test. In a file with no header, a column's NAME is its number, from 1.",
    )
    group.add_argument("--data-dir", metavar="DIR", help="the folder of the named splits (default: $HF_DIFFNET_DATA)")
    for name, holds in (("story", "the story, or one of its sentences"), ("ending", "an ending, or a list of them")):
        group.add_argument(
            f"--{name}-column", metavar="NAME", action="append", help=f"the column of {holds}; repeat it for several"
        )
    group.add_argument("--label-column", metavar="NAME", help="the column of the answer: a number, letter or text")
    group.add_argument("--label-base", type=int, choices=(0, 1), help="the number that means the first ending")
    group.add_argument(
        "--labels",
        metavar="FILE",
        help="the answers of --data, or else of --train, one a line (default: NAME-labels.lst beside NAME.jsonl)",
    )


def _sources(value: str | Sequence[str] | None) -> list[str]:
    return [value] if isinstance(value, str) else list(value or ())


def _labels(arguments: argparse.Namespace) -> dict[str, str] | None:
    """--labels belongs to one DATA, so that no other file of the same length takes its answers."""
    if arguments.labels is None:
        return None
    sources = _sources(arguments.data if "data" in arguments else arguments.train)
    if len(sources) != 1:
        raise DataError(
            f"--labels holds the answers of one DATA, and there are {len(sources)}. "
            "For several, put each NAME.jsonl's answers beside it, as NAME-labels.lst."
        )
    return {sources[0]: arguments.labels}


def read_options(arguments: argparse.Namespace) -> ReadOptions:
    return ReadOptions(
        data_dir=arguments.data_dir,
        story_column=tuple(arguments.story_column) if arguments.story_column else None,
        ending_column=tuple(arguments.ending_column) if arguments.ending_column else None,
        label_column=arguments.label_column,
        label_base=arguments.label_base,
        labels=_labels(arguments),
        id_column=getattr(arguments, "id_column", None),
    )


def add_model_options(parser: argparse.ArgumentParser, *, stored: bool = True) -> None:
    parser.add_argument("--device", help="such as cpu, cuda:1 or mps (default: the accelerator that torch finds)")
    parser.add_argument(
        "--precision", choices=DTYPES, help="what to compute in; int8 needs the onnx extra (default: fp32)"
    )
    parser.add_argument("--revision", metavar="REF", help="the branch, tag or commit of a MODEL on the Hub")
    parser.add_argument(
        "--scoring",
        choices=("sum", "per-char", "per-token", "pmi"),
        help="how a causal language model's log-likelihood of an ending becomes its score (default: sum)",
    )
    if stored:
        parser.add_argument(
            "--prediction-column",
            metavar="NAME",
            action="append",
            help="the column of answers or scores in predictions:FILE, or NAME,NAME for a score an ending; "
            "repeat it where the files differ",
        )
        parser.add_argument(
            "--id-column",
            metavar="NAME",
            help="the column of ids in DATA and in predictions:FILE, or none to match those two by order",
        )


def loading_options(arguments: argparse.Namespace) -> dict[str, Any]:
    given = {"device": arguments.device, "revision": arguments.revision, "scoring": arguments.scoring}
    given |= {key: getattr(arguments, key, None) for key in ("prediction_column", "id_column")}
    return {key: value for key, value in (given | {"dtype": DTYPES.get(arguments.precision)}).items() if value}


def load(models: Any, arguments: argparse.Namespace, **changes: Any) -> "System":
    from ..loading import load_model

    system = load_model(models, **loading_options(arguments) | changes)
    if arguments.scoring and not system.scoring:
        name = " ".join(_sources(models)) or "builtin:ranker"
        warnings.warn(f"--scoring is for a causal language model or a harness log, so {name} ignores it.", stacklevel=1)
    return system


def placed(models: Any, arguments: argparse.Namespace) -> Any:
    """MODEL for a function that loads it after checking the data, unless options say how to load it."""
    return load(models, arguments) if loading_options(arguments) else models


def add_story_options(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "--data",
        metavar="DATA",
        help="a file, with or without answers, - for standard input, or a split such as v1.5:test",
    )
    source.add_argument("--story", metavar="TEXT", help="one story, with an --ending for each ending")
    parser.add_argument("--ending", action="append", default=[], metavar="TEXT", help="one of that story's endings")
    add_data_options(parser)


def given_examples(
    arguments: argparse.Namespace, *, lone_endings: bool = False, answers: bool = True
) -> Iterator[Example]:
    """The examples. A file streams, and its faults are raised by the end of the pass."""
    if arguments.data is not None:
        if arguments.ending:
            raise DataError("--ending goes with --story. With --data, the file holds the endings.")
        options = read_options(arguments) if answers else NoAnswers(**vars(read_options(arguments)))
        return stream_rows(arguments.data, options, "endings", lone_endings=lone_endings)
    if len(arguments.ending) < (1 if lone_endings else 2):
        raise DataError(
            f"--story needs two or more --ending, and got {len(arguments.ending)}. "
            "One is enough only for `predict` with a model that has a fit, such as builtin:ranker."
        )
    typed = {"--story": arguments.story} | {f"--ending {n}": text for n, text in enumerate(arguments.ending, start=1)}
    for option, text in typed.items():
        if not text.strip():
            raise DataError(f"{option} is empty.")
    row = {"id": "0", "story": [arguments.story], "endings": arguments.ending}
    return stream_rows([row], None, "endings", lone_endings=lone_endings)


def add_report_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", metavar="FILE.html", help="also write the report as one self-contained page")
    parser.add_argument("--json", action="store_true", help="print one JSON object in place of the text")
    parser.set_defaults(writes_page=True)


def failing_kinds(arguments: argparse.Namespace, known: Collection[str]) -> set[str]:
    kinds = set() if arguments.fail_on is None else set(map(str.strip, arguments.fail_on.split(",")))
    if unknown := sorted(kinds - {"any", *known}):
        raise DiffNetError(f"--fail-on takes any, or some of {', '.join(known)}. It doesn't know {unknown[0]!r}.")
    return kinds


def exit_status(failing: set[str], findings: Iterable[Mapping[str, Any]]) -> int:
    return int(any("any" in failing or finding["kind"] in failing for finding in findings))


def check_outputs(
    arguments: argparse.Namespace,
    outputs: Sequence[str | None],
    models: Iterable[str | None],
    read: Sequence[Path] = (),
) -> None:
    """Refuse, before any work, an output file that can't be written, or that would replace the data or a model."""
    data = _sources(getattr(arguments, "data", None)) + _sources(getattr(arguments, "train", None))
    inputs = [*read, *(path for source in data for path in input_files(source, read_options(arguments)))]
    refuse_overwriting_inputs(outputs, inputs + [path for model in filter(None, models) for path in model_files(model)])
    for output in outputs:
        if output is not None and Path(output).is_dir():
            raise DiffNetError(f"{output!r} is a folder. Name a file to write.")
    if "writes_page" in arguments and Path(arguments.output or "").suffix.lower() not in ("", ".html", ".htm"):
        raise DiffNetError(
            f"--output writes HTML, so {arguments.output!r} must end in .html. "
            "For the text, or with --json for JSON, redirect standard output."
        )


def show_report(report: "Report", arguments: argparse.Namespace) -> None:
    if arguments.output:
        write_text(arguments.output, report.to_html())
    with outliving_readers():  # the command may still have a fault to report
        print(json.dumps(report.to_dict()) if arguments.json else report, flush=True)
