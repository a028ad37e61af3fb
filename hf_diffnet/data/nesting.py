"""Rows that are published inside other rows, or with their columns inside one, made flat."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from .harness_logs import is_log, logged_rows
from .problems import Record, RowError

# RACE has a row for each article, with a list in each of these columns.
_LISTS = {"questions": "question", "options": "options", "answers": "answer"}


def _questions(place: str, values: Mapping[str, Any]) -> Iterator[Record]:
    lists = {name: values[plural] for plural, name in _LISTS.items() if plural in values}
    if not all(isinstance(items, list) and len(items) == len(lists["question"]) for items in lists.values()):
        yield Record(place, RowError("the lists of questions, options and answers differ in length."))
        return
    for number, cells in enumerate(zip(*lists.values(), strict=True), 1):
        row = {"article": values["article"], **dict(zip(lists, cells, strict=True))}
        yield Record(
            f"{place}, question {number}", row | ({"id": f"{values['id']}-{number}"} if "id" in values else {})
        )


def flattened(records: Iterable[Record]) -> Iterator[Record]:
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
        else:
            yield record
