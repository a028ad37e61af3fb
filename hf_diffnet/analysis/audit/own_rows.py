"""The user's own rows: the ids by which a report cites them, and a copy with the endings shuffled."""

import json
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ...data.cells import without_letters
from ...data.examples import LETTERS
from ...data.sources import GivenRow

_ID_NAME = re.compile(r"(?i:(.*[\W_])?(q|u|uu|gu)?id)|.*[a-z]I[dD]")
_NUMBER_OR_LETTER = re.compile(r"(\W*)([0-9]{1,4}|[A-Za-z])(\W*)")


def ids_in(rows: Sequence[GivenRow], column: str) -> list[str] | None:
    """A column's values as ids, or None unless every row has one."""
    values = (row.values.get(column) for row in rows)
    whole = [int(value) if isinstance(value, float) and value.is_integer() else value for value in values]
    ids = [str(value).strip() if isinstance(value, str | int) else "" for value in whole]
    return ids if all(ids) else None


def cited_ids(rows: Sequence[GivenRow]) -> tuple[str | None, list[str]]:
    """The column that names the rows in a report, and their names. Without one, a row's name is its position.

    A column such as `qid` serves if no two rows share a value. It only names them, and decides nothing.
    """
    for column in [] if rows[0].id_column else filter(_ID_NAME.fullmatch, rows[0].values):
        if (ids := ids_in(rows, column)) and len(set(ids)) == len(ids):
            return column, ids
    return rows[0].id_column, [row.example["id"] for row in rows]


def _moved_answer(answer: Any, endings: Sequence[str], old: int, new: int) -> Any:
    """The answer for another position, in the form that it had. None if that form isn't plain."""
    if isinstance(answer, int | float):
        return answer + new - old if answer - old in (0, 1) else None
    if parts := _NUMBER_OR_LETTER.fullmatch(str(answer)):
        before, key, after = parts.groups()
        if key in endings:
            return None  # it may be a position or a text
        if key.isdecimal() and int(key) - old in (0, 1):
            return f"{before}{int(key) + new - old}{after}"
        if LETTERS[old : old + 1] == (key.upper(),) and new < len(LETTERS):
            return f"{before}{chr(ord(key) + new - old)}{after}"
    return answer if answer == endings[old] else None


def _reordered(row: GivenRow, order: list[int]) -> dict[str, Any] | None:
    """The row with its endings in `order`, or None unless they are a column each or a plain list."""
    endings, label = row.example["endings"], row.example["label"]
    columns = row.ending_columns[: len(endings)]
    cells: Any = [row.values.get(column) for column in columns] if columns[1:] else row.values.get(columns[0])
    if spelt := isinstance(cells, str):  # in CSV, a list is one cell of JSON
        with suppress(ValueError):
            cells = json.loads(cells)
    texts = [str(cell).strip() for cell in cells] if isinstance(cells, list) else []
    if endings not in (texts, without_letters(texts)) or not row.label_column:
        return None
    answer = _moved_answer(row.values.get(row.label_column), endings, label, order.index(label))
    moved = [cells[at] for at in order]
    if texts != endings:  # a letter such as (A) stays in its place
        moved = [texts[place].removesuffix(endings[place]) + endings[at] for place, at in enumerate(order)]
    whole = json.dumps(moved, ensure_ascii=False) if spelt else moved
    changes = dict(zip(columns, moved if columns[1:] else [whole], strict=True))
    return None if answer is None else row.values | changes | {row.label_column: answer}


def shuffled(rows: Sequence[GivenRow], seed: int) -> list[dict[str, Any]]:
    """The rows with their endings in a random order: in their own columns where that is safe, and else as examples."""
    rng = np.random.default_rng(seed)
    orders = [rng.permutation(len(row.example["endings"])).tolist() for row in rows]
    own = [moved for row, order in zip(rows, orders, strict=True) if (moved := _reordered(row, order))]
    if len(own) == len(rows):
        return own
    warnings.warn("Shuffled rows of this layout keep only `id`, `story`, `endings` and `label`.", stacklevel=1)
    return [
        {**row, "id": name, "endings": [row["endings"][at] for at in order], "label": order.index(row["label"])}
        for (row, *_), name, order in zip(rows, cited_ids(rows)[1], orders, strict=True)
    ]
