"""From the records of any format to checked examples."""

import json
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, Literal

from ..errors import DataError
from . import limits
from .cells import (
    AnswerReader,
    Endings,
    is_blank,
    listed,
    mapped_endings,
    marked_answer,
    to_text,
    to_texts,
    without_letters,
)
from .examples import LETTERS, UNKNOWN, Example
from .harness_logs import LoggedRow, is_log, logged_rows
from .options import NoAnswers, ReadOptions
from .problems import CONVERT, Problems, Record, RowError, quote, quote_all
from .schemas import FROM_LABEL_FILES, INDEX_NAMES, PASSAGE_NAMES, Schema, find_schema, other_columns, plain

# What each row must have. "corpus" is whole stories, with or without endings to choose from, and "story" is any row
# that is plainly a corpus's or an example's. Rows without endings get an empty list of them.
# "scoring" is for `System.score`, whose results line up with its rows. There may be no rows, and a story may be empty.
Need = Literal["answers", "endings", "corpus", "story", "scoring"]
NATIVE = ("id", "story", "question", "endings", "label")
NEEDS_ANSWERS = ("answers", "corpus")

IN_MEMORY = "rows in memory"
CORPUS_EXTRAS = (*INDEX_NAMES, "title", "storytitle")
COPA_QUESTIONS = {"cause": "What was the cause?", "effect": "What was the effect?"}
# RACE has a row for each article, with a list in each of these columns.
_RACE_LISTS = {"questions": "question", "options": "options", "answers": "answer"}
_BLANK = re.compile(r"(?<!\w)_+(?!\w)")


def _questions(place: str, values: Mapping[str, Any]) -> Iterator[Record]:
    lists = {name: values[plural] for plural, name in _RACE_LISTS.items() if plural in values}
    if not all(isinstance(items, list) and len(items) == len(lists["question"]) for items in lists.values()):
        yield Record(place, RowError("the lists of questions, options and answers differ in length."))
        return
    for number, cells in enumerate(zip(*lists.values(), strict=True), 1):
        row = {"article": values["article"], **dict(zip(lists, cells, strict=True))}
        yield Record(
            f"{place}, question {number}", row | ({"id": f"{values['id']}-{number}"} if "id" in values else {})
        )


def _is_chat(cell: Any) -> bool:
    return isinstance(cell, list) and any(isinstance(message, Mapping) for message in cell)


def _contents(cell: Any) -> list[Any]:
    items = cell if isinstance(cell, list) else [cell]
    return [item.get("content", item) if isinstance(item, Mapping) else item for item in items]


def flattened(records: Iterable[Record]) -> Iterator[Record]:
    """Rows that are published inside other rows, or with their columns inside one, made flat."""
    for record in (rest := iter(records)):
        place, values = record
        if isinstance(values, RowError):
            yield record
        elif is_log(values):
            yield from logged_rows(chain([record], rest))
        elif isinstance(question := values.get("question"), Mapping) and {"stem", "choices"} <= question.keys():
            yield Record(place, {**values, "question": question["stem"], "choices": question["choices"]})  # as in ARC
        elif isinstance(values.get("questions"), list) and {"article", "options"} <= values.keys():
            yield from _questions(place, values)
        elif {"prompt", "chosen", "rejected"} <= values.keys() and _is_chat(values["chosen"]):  # as TRL has it
            texts = {name: _contents(values[name])[-1:] for name in ("chosen", "rejected")}
            yield Record(place, {**values, **texts, "prompt": _contents(values["prompt"])})
        else:
            yield record


def _schema(names: tuple[str, ...], options: ReadOptions, need: Need) -> Schema:
    if need == "scoring" and {"story", "endings"} <= set(names):  # a program's rows carry keys of its own
        return replace(find_schema([name for name in names if name in NATIVE], options), fewest_sentences=0)
    schema = find_schema(names, options, corpus=need in ("corpus", "story"))
    if schema.endings:
        return schema
    # Other columns may be endings under names that we don't know, and passing for a corpus would hide that.
    others = [name for name in names if name not in (*schema.story, schema.id) and plain(name) not in CORPUS_EXTRAS]
    if others and need == "story":
        return find_schema(names, options)
    if others:
        warnings.warn(f"The corpus is read from {quote_all(schema.story)}, without {quote_all(others)}.", stacklevel=1)
    return schema


def _identifier(values: Mapping[str, Any], schema: Schema, position: int) -> str:
    if schema.id is None:
        return str(position)
    value = values[schema.id]
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    return to_text(whole, schema.id) or str(position)


def _endings(values: Mapping[str, Any], schema: Schema, lone_endings: bool) -> Endings:
    columns = schema.endings
    if len(columns) == 2 and columns[0] == schema.right:  # the wrong endings may share a cell
        for column in columns:
            _refuse_joined(values[column], column)
        right, wrong = (to_texts(values, [column], "ending", 1, limits.ENDINGS - 1) for column in columns)
        if len(right) > 1:
            raise RowError(f"{len(right)} right endings. A row has one.", schema.right)
        return Endings(right + wrong, schema.keys)
    if len(columns) != 1:
        return Endings(to_texts(values, columns, "ending", 2, limits.ENDINGS) if columns else [], schema.keys)
    column, cell = columns[0], values[columns[0]]
    if not (mapped := mapped_endings(cell, column)):
        _refuse_joined(cell, column)
    items, keys, marks = mapped or (listed(cell, column), schema.keys, ())
    # Only a list says that one ending is meant. A bare text, or an empty column, is more likely a mistake.
    fewest = 1 if lone_endings and items is not None else 2
    texts = to_texts({column: cell if items is None else items}, columns, "ending", fewest, limits.ENDINGS)
    return Endings(texts, keys, marks)


def _refuse_joined(cell: Any, column: str) -> None:
    """Under a plural name, "Cold; Silence" could be one ending or two."""
    is_plural_text = isinstance(cell, str) and plain(column).endswith("s")
    if is_plural_text and (joint := re.search("[;|]", cell)) and listed(cell, column) is None:
        raise RowError(
            f"{quote(cell)} seems to be several endings joined by {joint[0]!r}, which may also be part of one. "
            f"Make the cell a list. {CONVERT}",
            column,
        )


def _story(values: Mapping[str, Any], schema: Schema) -> list[str]:
    if isinstance(values, LoggedRow):
        return values["story"]
    story = to_texts(values, schema.story, "sentence", schema.fewest_sentences, limits.SENTENCES)
    if schema.question and (question := to_text(values[schema.question], schema.question)):
        story.append(COPA_QUESTIONS.get(question.lower(), question))
    elif schema.question and not story and plain(schema.story[0]) in PASSAGE_NAMES:
        raise RowError("the story is empty, and so is the question.", schema.story[0])
    return story


def _around_blank(story: Sequence[str], schema: Schema) -> list[str]:
    """The text before and after the blank of a sentence that has one, and otherwise nothing."""
    parts = _BLANK.split(story[0]) if schema.has_blank and len(story) == 1 else []
    if len(parts) > 2:
        raise RowError(f"the sentence has {len(parts) - 1} blanks, and an ending fills one.", schema.story[0])
    if len(parts) == 2 and not parts[0].strip():
        raise RowError("the sentence starts with its blank, so no story comes before the endings.", schema.story[0])
    return parts if len(parts) == 2 else []


def _example(
    record: tuple[str, Mapping[str, Any]],
    position: int,
    schema: Schema,
    options: ReadOptions,
    answers: AnswerReader,
    lone_endings: bool,
) -> Example:
    place, values = record
    story, (endings, keys, marks) = _story(values, schema), _endings(values, schema, lone_endings)
    blank = _around_blank(story, schema)
    answer, label = values[schema.label] if schema.label else None, UNKNOWN
    # Our own column holds endings exactly as they are meant.
    if not marks and schema.endings != ("endings",) and (texts := without_letters(endings)):
        keys = keys or LETTERS
        answer, endings = keys[endings.index(answer)] if answer in endings else answer, texts

    if marks and not (options.label_column or schema.label in FROM_LABEL_FILES or isinstance(options, NoAnswers)):
        label = marked_answer(marks, schema.endings[0])
    elif schema.label and endings:
        base = 1 if blank and schema.label_base is None else schema.label_base  # as WinoGrande counts
        label = answers.read(answer, endings, keys, place, schema.label, base)
    elif schema.right:
        label = schema.endings.index(schema.right)

    start, rest = to_text(values[schema.ending_start], schema.ending_start) if schema.ending_start else "", ""
    if blank:
        story, rest = [blank[0].strip()], blank[1]
    if len(start + rest) * len(endings) > limits.ROW_CHARACTERS:
        raise RowError(f"the endings are longer than the limit of {limits.ROW_CHARACTERS:,} characters a row.")
    endings = [f"{start} {ending}{rest}".strip() for ending in endings] if start or rest else list(endings)
    return Example(id=_identifier(values, schema, position), story=story, endings=endings, label=label)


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
    keep_schema: bool = False,
) -> Iterator[Example]:
    """Yield examples until a row is bad. Then read on, unless `at_once`, and raise one error for all the bad rows.

    `lone_endings` allows a list of one ending, which a system with a fit can judge.
    With `keep_columns`, an example also has its row's other columns, in JSON's types.
    With `keep_schema`, it has the `schema` and the `values` that it was read from.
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
                schema, columns = _schema(names, options, need), names
                others = other_columns(names, schema) if keep_columns else {}
            example = _example((place, values), position, schema, options, answers, lone_endings)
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
        elif need in NEEDS_ANSWERS and schema.endings:
            unanswered.add(place, RowError("no answer, though other rows have one.", schema.label))
        if not problems.count and not unanswered.count:
            if keep_schema:
                example.update(schema=schema, values=values)  # type: ignore[call-arg]
            yield _with_columns(example, values, others) if others else example

    answers.check_base(source, problems.count)
    problems.raise_any()
    if options.label_base is None and need != "scoring":
        answers.check_zeros(source)
    if not position and need != "scoring":
        raise DataError(f"{source} has no rows.")
    if unanswered.count and not answered:
        raise DataError(
            f"{source} has no answers, so it can be predicted but not trained on or scored. "
            "If a column holds them, name it with --label-column."
        )
    unanswered.raise_any()
