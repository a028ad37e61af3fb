"""From the records of any format to checked examples."""

import json
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from ..errors import DataError
from . import limits
from .answers import AnswerReader
from .cells import is_blank, keyed_endings, listed, to_text, to_texts
from .examples import UNKNOWN, Example
from .layouts import Layout, find_layout, other_columns, plain
from .options import ReadOptions
from .problems import Problems, Record, RowError, quote_all

# What each row must have. "corpus" is whole stories, with or without endings to choose from, and "story" is any row
# that is plainly a corpus's or an example's. Rows without endings get an empty list of them.
# "scoring" is for `System.score`, whose results line up with its rows. There may be no rows, and a story may be empty.
Need = Literal["answers", "endings", "corpus", "story", "scoring"]
NATIVE = ("id", "story", "question", "endings", "label")
NEEDS_ANSWERS = ("answers", "corpus")

IN_MEMORY = "rows in memory"
CORPUS_EXTRAS = ("", "unnamed0", "index", "title", "storytitle")
COPA_QUESTIONS = {"cause": "What was the cause?", "effect": "What was the effect?"}


def _layout(names: tuple[str, ...], options: ReadOptions, need: Need) -> Layout:
    if need == "scoring" and {"story", "endings"} <= set(names):  # a program's rows carry keys of its own
        return replace(find_layout([name for name in names if name in NATIVE], options), fewest_sentences=0)
    layout = find_layout(names, options, corpus=need in ("corpus", "story"))
    if layout.endings:
        return layout
    # Other columns may be endings under names that we don't know, and passing for a corpus would hide that.
    others = [name for name in names if name not in (*layout.story, layout.id) and plain(name) not in CORPUS_EXTRAS]
    if others and need == "story":
        return find_layout(names, options)
    if others:
        warnings.warn(f"The corpus is read from {quote_all(layout.story)}, without {quote_all(others)}.", stacklevel=1)
    return layout


def _identifier(values: Mapping[str, Any], layout: Layout, position: int) -> str:
    if layout.id is None:
        return str(position)
    value = values[layout.id]
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    return to_text(whole, layout.id) or str(position)


def _endings(values: Mapping[str, Any], layout: Layout, lone_endings: bool) -> tuple[list[str], Sequence[str]]:
    """The endings, and the keys by which an answer may name them."""
    columns, keys = layout.endings, layout.keys
    if len(columns) == 2 and columns[0] == layout.right:  # the wrong endings may share a cell
        right, wrong = (to_texts(values, [column], "ending", 1, limits.ENDINGS - 1) for column in columns)
        if len(right) > 1:
            raise RowError(f"{len(right)} right endings. A row has one.", layout.right)
        return right + wrong, keys
    if len(columns) != 1:
        return to_texts(values, columns, "ending", 2, limits.ENDINGS) if columns else [], keys
    cell = values[columns[0]]
    items, keys = keyed_endings(cell, columns[0]) or (listed(cell, columns[0]), keys)
    # Only a list says that one ending is meant. A bare text, or an empty column, is more likely a mistake.
    fewest = 1 if lone_endings and items is not None else 2
    return to_texts({columns[0]: cell if items is None else items}, columns, "ending", fewest, limits.ENDINGS), keys


def _story(values: Mapping[str, Any], layout: Layout) -> list[str]:
    story = to_texts(values, layout.story, "sentence", layout.fewest_sentences, limits.SENTENCES)
    if layout.question and (question := to_text(values[layout.question], layout.question)):
        story.append(COPA_QUESTIONS.get(question.lower(), question))
    return story


def _prefix_endings(example: Example, start: str) -> None:
    if len(start) * len(example["endings"]) > limits.ROW_CHARACTERS:
        raise RowError(f"the endings are longer than the limit of {limits.ROW_CHARACTERS:,} characters a row.")
    example["endings"] = [f"{start} {ending}".strip() for ending in example["endings"]]


def _with_columns(example: Example, values: Mapping[str, Any], names: Mapping[str, str]) -> Example:
    text = json.dumps({new: values[old] for old, new in names.items()}, default=str)
    return example | json.loads(text, parse_constant=lambda _: None)


def parse_records(
    records: Iterable[Record],
    source: str,
    options: ReadOptions,
    need: Need,
    *,
    at_once: bool = False,
    lone_endings: bool = False,
    keep_columns: bool = False,
    keep_layout: bool = False,
) -> Iterator[Example]:
    """Yield examples until a row is bad. Then read on, unless `at_once`, and raise one error for all the bad rows.

    `lone_endings` allows a list of one ending, which a system with a fit can judge.
    With `keep_columns`, an example also has its row's other columns, in JSON's types.
    With `keep_layout`, it has the `layout` and the `values` that it was read from.
    """
    problems, unanswered, answers = Problems(source), Problems(source), AnswerReader()
    columns: tuple[str, ...] | None = None
    refused: tuple[str, ...] | None = None
    position = answered = 0
    for place, values in records:
        try:
            if isinstance(values, RowError):
                raise values
            if all(map(is_blank, values.values())) and not (need == "scoring" and source == IN_MEMORY):
                continue
            if (names := tuple(values)) != columns:
                layout, columns = _layout(names, options, need), names
                others = other_columns(names, layout) if keep_columns else {}
            story, (endings, keys) = _story(values, layout), _endings(values, layout, lone_endings)
            example = Example(id=_identifier(values, layout, position), story=story, endings=endings, label=UNKNOWN)
            if layout.label and layout.endings:
                value = values[layout.label]
                example["label"] = answers.read(value, endings, keys, place, layout.label, layout.label_base)
            elif layout.right:
                example["label"] = layout.endings.index(layout.right)
            if layout.ending_start:
                _prefix_endings(example, to_text(values[layout.ending_start], layout.ending_start))
        except RowError as error:
            if columns is None and not isinstance(values, RowError):
                if tuple(values) == refused:
                    break  # the fault is in the file's columns, and every row would repeat it
                refused = tuple(values)
            problems.add(place, error)
            if problems.full or at_once:
                break
            continue
        position += 1
        if example["label"] != UNKNOWN:
            answered += 1
        elif need in NEEDS_ANSWERS and layout.endings:
            unanswered.add(place, RowError("no answer, though other rows have one.", layout.label))
        if not problems.count and not unanswered.count:
            if keep_layout:
                example.update(layout=layout, values=values)  # type: ignore[call-arg]
            yield _with_columns(example, values, others) if others else example

    answers.check_base(source, problems.count)
    problems.raise_any()
    if options.label_base is None and need != "scoring":
        answers.warn_of_base(source)
    if not position and need != "scoring":
        raise DataError(f"{source} has no rows.")
    if unanswered.count and not answered:
        raise DataError(
            f"{source} has no answers, so it can be predicted but not trained on or scored. "
            "If a column holds them, name it with --label-column."
        )
    unanswered.raise_any()
