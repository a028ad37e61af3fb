"""The logs that lm-evaluation-harness writes with `--log_samples`. Each line holds a row and a model's scores.

A log doesn't say whether its `target` is a position or a text, nor where the prompt's delimiter ends and a choice
begins. But each line records its own `acc`, so the reading that is used is the one that gives all of those.
"""

import math
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from os.path import commonprefix
from typing import Any

from ..errors import DataError
from .examples import LETTERS, Prompt
from .problems import Problems, Record, RowError, quote, quote_all
from .schemas import ID_NAMES

#: The harness's name for the accuracy under each `--scoring`.
METRICS = {"sum": "acc", "per-char": "acc_norm", "pmi": "acc_mutual_info"}
EMPTY_CHOICE = "(empty)"
_NO_CHOICES = "this line of a harness log scores no choices. Only a task of the type multiple_choice can be read."
_SEVERAL = "the row has several right answers, as in TruthfulQA's mc2, and only rows with one can be scored."

Answers = list[int | None]


class LoggedRow(dict[str, Any]):
    """A log's line as DATA. Its `story` is final, and may be empty."""


@dataclass
class Line:
    """One line of a log. Each list has an item for each choice."""

    place: str
    values: Mapping[str, Any]
    contexts: list[str]
    continuations: list[str]
    likelihoods: list[float]  # for acc_mutual_info, those with no context follow
    delimiter: str = ""  # how each continuation starts, before its choice

    @property
    def doc(self) -> Mapping[str, Any]:
        """The data set's own row."""
        return self.values["doc"] if isinstance(self.values["doc"], Mapping) else {}

    @property
    def fills_a_blank(self) -> bool:
        """Whether the choices are in the contexts, as in WinoGrande, and one continuation follows them all."""
        return len(set(self.contexts)) > 1

    @property
    def choices(self) -> list[str]:
        """The texts that the task calls its choices."""
        return self.contexts if self.fills_a_blank else [text[len(self.delimiter) :] for text in self.continuations]

    def scores(self, scoring: str, old_slices: bool = False) -> list[float]:
        """What the harness compares. Before 0.4.9, acc_mutual_info made it take every other number by mistake."""
        values, count = self.likelihoods, len(self.contexts)
        given, alone = (values[::2], values[1::2]) if old_slices else (values[:count], values[count:])
        if scoring == "per-char":
            return [value / len(text) if text else -math.inf for value, text in zip(given, self.choices, strict=True)]
        return [value - other for value, other in zip(given, alone, strict=True)] if scoring == "pmi" else given

    def agrees(self, answer: int | None, scoring: str, old_slices: bool) -> bool:
        """Whether this answer gives the accuracy that the line records."""
        scores = self.scores(scoring, old_slices)
        return (scores.index(max(scores)) == answer) == self.values[METRICS[scoring]]

    def row(self) -> LoggedRow:
        """The row as the model saw it. Where the model chose among letters, the choices' texts stand for those."""
        texts = [context + text for context, text in zip(self.contexts, self.continuations, strict=True)]
        start = commonprefix(self.contexts) + self.delimiter
        if self.fills_a_blank:
            start = start[: commonprefix(self.contexts).rfind(" ") + 1]
        endings = [text[len(start) :] for text in texts]
        story = Prompt(start.rstrip())
        story.joint = start[len(story) :] + _leading_space(commonprefix(endings))
        endings = [ending.strip() for ending in endings]
        listed = self.doc.get("choices", self.doc.get("options"))
        listed = listed.get("text") if isinstance(listed, Mapping) else listed
        lettered = tuple(ending.strip("()") for ending in endings) == LETTERS[: len(endings)]
        if lettered and isinstance(listed, list) and len(listed) == len(endings):
            endings = [str(text).strip() for text in listed]
        return LoggedRow(
            id=next((self.doc[name] for name in ID_NAMES if name in self.doc), self.values["doc_id"]),
            story=[story] if story else [],
            endings=[ending or EMPTY_CHOICE for ending in endings],
        )


def is_log(values: Mapping[str, Any] | RowError) -> bool:
    """Whether a record is a line of a harness log."""
    return isinstance(values, Mapping) and {"doc_id", "doc", "arguments", "filtered_resps"} <= values.keys()


def _leading_space(text: str) -> str:
    return text[: len(text) - len(text.lstrip())]


def _line(place: str, values: Mapping[str, Any] | RowError) -> Line:
    if isinstance(values, RowError):
        raise values
    try:
        given = values["arguments"]  # older releases write lists
        pairs = [(one["arg_0"], one["arg_1"]) for one in given.values()] if isinstance(given, Mapping) else given
        contexts, continuations = zip(*((context + "", text + "") for context, text in pairs), strict=True)
    except (KeyError, TypeError, ValueError):
        raise RowError(_NO_CHOICES) from None
    count, odd = divmod(len(contexts), 2 if METRICS["pmi"] in values else 1)
    if count < 2 or odd or not is_log(values):
        raise RowError(_NO_CHOICES)
    try:
        likelihoods = [float(response[0]) for response in values["filtered_resps"]]
    except (IndexError, KeyError, TypeError, ValueError):
        likelihoods = []
    if len(likelihoods) != len(contexts) or not all(value < math.inf for value in likelihoods):
        raise RowError("expected a log-likelihood for each choice.", "filtered_resps")
    is_share = isinstance(values.get("acc"), float) and 0 < values["acc"] < 1
    if is_share or re.fullmatch(r"\[\d+(, \d+)+\]", str(values.get("target"))):
        raise RowError(_SEVERAL)
    return Line(place, values, list(contexts[:count]), list(continuations[:count]), likelihoods)


def _lines(records: Iterable[Record], source: str) -> list[Line]:
    problems, lines = Problems(source), []
    for place, values in records:
        try:
            lines.append(_line(place, values))
        except RowError as error:
            problems.add(place, error)
            if problems.full or not lines:
                break
    problems.raise_any()
    counts = Counter((str(line.values["doc_id"]), repr(line.values["doc"])) for line in lines)
    if repeated := [number for (number, _), count in counts.items() if count > 1]:
        raise DataError(f"{source} repeats the rows with doc_id {quote_all(repeated)}. Keep one run's lines.")
    return lines


def texts_in(value: Any) -> Iterator[str]:
    """Every text in a value of JSON, however deep."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from texts_in(item)


def _delimiters(lines: Sequence[Line]) -> list[str]:
    """What may stand before every choice. First are those that leave the data set's own texts, and then plain space."""
    shared = commonprefix([text for line in lines for text in line.continuations])[:100]

    def rank(start: str) -> tuple[bool, bool]:
        own = all({text[len(start) :] for text in line.continuations} <= set(texts_in(line.doc)) for line in lines)
        return not own, start != _leading_space(shared)

    return sorted((shared[:end] for end in range(len(shared) + 1)), key=rank)


def _position(value: object, line: Line, first: int = 0) -> int | None:
    found = re.fullmatch(r"\[?(\d{1,9})\]?", str(value))
    return int(found[1]) - first if found and 0 <= int(found[1]) - first < len(line.contexts) else None


def _text_position(line: Line) -> int | None:
    choices, target = [text.strip() for text in line.choices], str(line.values.get("target")).strip()
    return choices.index(target) if target in choices else None


def _implied(line: Line) -> int | None:
    """The answer that `acc` gives away: the model's pick if that was right, or else the other of two."""
    scores, acc = line.scores("sum"), line.values.get("acc")
    pick = scores.index(max(scores))
    return pick if acc == 1 else 1 - pick if acc == 0 and len(scores) == 2 else None


def _readings(lines: Sequence[Line]) -> dict[str, Answers]:
    """Each way to find the right answers, under its name."""
    if not any(line.fills_a_blank for line in lines):
        return {
            "the target as a choice's position": [_position(line.values.get("target"), line) for line in lines],
            "the target as a choice's text": list(map(_text_position, lines)),
        }
    # The target is then the continuation, and the answer is logged only within the data set's row.
    return {"what acc implies": list(map(_implied, lines))} | {
        f"{quote(name)} counted from {first}": [_position(line.doc.get(name), line, first) for line in lines]
        for name in lines[0].doc
        for first in (0, 1)
    }


def read_log(records: Iterable[Record], source: str, scoring: str = "sum") -> tuple[list[Line], dict[str, Answers]]:
    """A log's lines, and each reading of its right answers that gives the accuracies that it records.

    Raises:
        DataError: If no reading gives every line's `acc`, and its accuracy under `scoring`.
    """
    lines = _lines(records, source)
    recorded = [name for name, metric in METRICS.items() if all(metric in line.values for line in lines)]
    if scoring not in ("sum", "per-char", *recorded):
        raise DataError(f"{source}: the log doesn't hold what --scoring {scoring} needs. Use sum or per-char.")
    needed = [name for name in recorded if name in (recorded[0], scoring)]

    def faults(answers: Answers, scorings: Sequence[str], old_slices: bool = False) -> list[Line]:
        pairs = zip(lines, answers, strict=True)
        return [line for line, at in pairs if at is None or not all(line.agrees(at, s, old_slices) for s in scorings)]

    delimiters, nearest = _delimiters(lines), lines
    slicings = (False, True) if "pmi" in recorded else (False,)
    for scorings, old_slices, delimiter in product((recorded, needed), slicings, delimiters):
        for line in lines:
            line.delimiter = delimiter
        readings = _readings(lines)
        found = {name: faults(answers, scorings, old_slices) for name, answers in readings.items()}
        if agreeing := {name: readings[name] for name in readings if not found[name]}:
            if old_slices:
                warnings.warn(
                    f"{source} is from a harness before 0.4.9, which mixed up the log-likelihoods of a task with "
                    "acc_mutual_info. They are read in their true order, so the accuracy differs from the harness's.",
                    stacklevel=1,
                )
            return lines, agreeing
        nearest = min(nearest, *found.values(), key=len)
    first = nearest[0]
    says = "".join(f", {METRICS[name]} {quote(first.values[METRICS[name]])}" for name in needed)
    raise DataError(
        f"{source}, {first.place}: the line records the target {quote(first.values.get('target'))}{says}, which "
        f"doesn't follow from its choices and their log-likelihoods. That is so on {len(nearest):,} of "
        f"{len(lines):,} lines, so the task scores in a way of its own, and the log can't be read."
    )


def logged_rows(records: Iterable[Record]) -> Iterator[Record]:
    """A log as DATA: each line's row, with its right answer."""
    lines, readings = read_log(records, "The harness log")
    answers, *others = readings.values()
    if any(other != answers for other in others):
        raise DataError(
            f"The harness log's right answers could be {' or '.join(readings)}, and its own acc fits each. "
            "Give the data set's own file as --data."
        )
    for line, answer in zip(lines, answers, strict=True):
        yield Record(line.place, LoggedRow(line.row(), label=answer))
