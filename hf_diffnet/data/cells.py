"""What one cell holds: a text, a list of texts, or endings with their keys."""

import ast
import json
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from . import limits
from .problems import RowError, quote

_STRING = r"""(?:"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+')"""
_ITEM = rf"(?:{_STRING}|np\.str_\({_STRING}\))"
_ITEMS = rf"\s*+(?:{_ITEM}\s*+,?\s*+)*+"
# A tuple needs its comma, since ("Hello") is ordinary text.
_LIST = re.compile(rf"\[{_ITEMS}\]|\(\s*+{_ITEM}\s*+,{_ITEMS}\)")
_LIST_START = re.compile(rf"\[\s*+{_ITEM}\s*+,")
_KEY = re.compile("[A-Za-z]|[0-9]{1,4}")
_SURROGATE = re.compile("[\ud800-\udfff]")


class Formatted(float):
    """A workbook's number that is shown with more than its digits, as in 50% or $5."""

    number_format: str


def is_blank(value: object) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and value != value)  # pandas holds a gap as NaN


def to_text(value: object, column: str) -> str:
    """A cell's text without the space around it, and "" for an empty cell."""
    if not isinstance(value, str):
        if is_blank(value):
            return ""
        if isinstance(value, Formatted):
            raise RowError(
                f"the cell holds only the number {value}, and is shown in the format {quote(value.number_format)}. "
                "Type it as text, or save the sheet as CSV, which keeps what is shown.",
                column,
            )
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise RowError(f"expected text, and found {quote(value)}.", column)
        value = str(value)
    if len(value) > limits.FIELD_CHARACTERS:
        raise RowError(f"{len(value):,} characters, and the limit is {limits.FIELD_CHARACTERS:,}.", column)
    if "\0" in value or (not value.isascii() and _SURROGATE.search(value)):
        raise RowError(f"{quote(value)} holds a NUL or half a surrogate pair, so the text is damaged.", column)
    return value.strip()


def _broken_list(text: str, column: str) -> RowError:
    return RowError(f"{quote(text)} looks like a list of texts, but is broken.", column)


def listed(value: object, column: str) -> Sequence[Any] | None:
    """The list that a cell holds, or spells as JSON, or as Python or NumPy print one. None for any other cell."""
    if not isinstance(value, str):
        return value if isinstance(value, list | tuple) else None
    text = value.strip()
    if not _LIST.fullmatch(text):
        if _LIST_START.match(text):
            raise _broken_list(text, column)
        return None
    try:
        return list(json.loads(text))
    except ValueError:
        pass
    try:
        with warnings.catch_warnings(action="ignore"):
            # One string at a time: NumPy leaves out the commas, and Python would then join the strings.
            return [ast.literal_eval(string) for string in re.findall(_STRING, text)[: limits.SENTENCES + 1]]
    except (SyntaxError, ValueError):
        raise _broken_list(text, column) from None


def keyed_endings(value: Any, column: str) -> tuple[Sequence[Any], Sequence[str]] | None:
    """The texts and keys of `{"A": ...}`, `{"text": [...], "label": [...]}` or `[{"text": ..., "label": "A"}]`."""
    if isinstance(value, Mapping) and {"text", "label"} <= value.keys():
        texts, keys = (listed(value[name], column) or () for name in ("text", "label"))
    elif isinstance(value, Mapping) and value and all(_KEY.fullmatch(str(key)) for key in value):
        keys = sorted(value, key=lambda key: str(key).upper().zfill(4))
        while len(keys) > 1 and is_blank(value[keys[-1]]):  # Parquet gives every row the keys of the longest
            keys.pop()
        texts = [value[key] for key in keys]
    elif isinstance(value, list) and value and all(isinstance(v, Mapping) and "text" in v for v in value):
        texts, keys = ([item.get(name) for item in value] for name in ("text", "label"))
    else:
        return None
    keys = [to_text(key, column).upper() for key in keys]
    if not any(keys):
        return texts, ()
    if len(keys) != len(texts) or len(set(keys)) < len(keys):
        raise RowError(f"each of the {len(texts)} endings needs a key of its own, and they are {quote(keys)}.", column)
    return texts, keys


def to_texts(values: Mapping[str, Any], columns: Sequence[str], what: str, fewest: int, most: int) -> list[str]:
    """The sentences or endings in one column's list, or in a column each. A row may leave the last columns empty."""
    if len(columns) > 1:
        texts = [to_text(values[column], column) for column in columns]
        while len(texts) > fewest and not texts[-1]:
            texts.pop()
        if "" in texts:
            raise RowError(f"the {what} is empty.", columns[texts.index("")])
    else:
        column = columns[0]
        if (items := listed(values[column], column)) is None:
            items = [] if is_blank(values[column]) else [values[column]]
        if not items and fewest:
            raise RowError("the story is empty." if what == "sentence" else "there are no endings.", column)
        texts = [to_text(item, column) for item in items[: most + 1]]
        if "" in texts:
            raise RowError(f"{what} {texts.index('') + 1} of {len(items)} is empty.", column)
    if len(texts) > most:
        raise RowError(f"more than the limit of {most:,} {what}s.", columns[-1])
    if len(texts) < fewest:
        raise RowError(f"one ending only, {quote(texts[0])}. A row needs two or more.", columns[0])
    return texts
