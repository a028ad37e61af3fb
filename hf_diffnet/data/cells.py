"""Text, and lists of text, from the values of one row."""

import ast
import json
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from . import limits
from .problems import RowError, quote

_STRING = r"""(?:"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+')"""
_LIST = re.compile(rf"\[\s*+(?:{_STRING}\s*+,?\s*+)*+\]")
_LIST_START = re.compile(rf"\[\s*+{_STRING}\s*+,")
_SURROGATE = re.compile("[\ud800-\udfff]")


def is_blank(value: object) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and value != value)  # pandas holds a gap as NaN


def to_text(value: object, column: str) -> str:
    """A cell's text without the space around it, and "" for an empty cell."""
    if not isinstance(value, str):
        if is_blank(value):
            return ""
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


def _spelt_list(text: str, column: str) -> list[Any] | None:
    """The list that a cell spells as JSON, or as Python or NumPy print one. None if it's ordinary text."""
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
        items = values[column]
        if isinstance(items, str) and items.lstrip().startswith("["):
            spelt = _spelt_list(items.strip(), column)
            items = items if spelt is None else spelt
        if not isinstance(items, list | tuple):
            items = [] if is_blank(items) else [items]
        if not items:
            raise RowError("the story is empty." if what == "sentence" else "there are no endings.", column)
        texts = [to_text(item, column) for item in items[: most + 1]]
        if "" in texts:
            raise RowError(f"{what} {texts.index('') + 1} of {len(items)} is empty.", column)
    if len(texts) > most:
        raise RowError(f"more than the limit of {most:,} {what}s.", columns[-1])
    if len(texts) < fewest:
        raise RowError(f"one ending only, {quote(texts[0])}. A row needs two or more.", columns[0])
    return texts
