"""What one cell holds: a text, a list of texts, endings with their keys or marks, or an answer."""

import ast
import json
import re
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ..errors import DataError
from . import limits
from .examples import LETTERS, UNKNOWN
from .problems import RowError, quote

_STRING = r"""(?:"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+')"""
_ITEM = rf"(?:{_STRING}|np\.str_\({_STRING}\))"
_ITEMS = rf"\s*+(?:{_ITEM}\s*+,?\s*+)*+"
# A tuple needs its comma, since ("Hello") is ordinary text.
_LIST = re.compile(rf"\[{_ITEMS}\]|\(\s*+{_ITEM}\s*+,{_ITEMS}\)")
_LIST_START = re.compile(rf"\[\s*+{_ITEM}\s*+,")
_KEY = re.compile("[A-Za-z]|[0-9]{1,4}")
_SURROGATE = re.compile("[\ud800-\udfff]")
_LETTERED = re.compile(r"\(?([A-Z])\)\s*(.+)", re.DOTALL)
_WHOLE_NUMBER = re.compile(r"([+-]?\d{1,9})(?:[.,]0*)?(?:[eE][+-]?0+)?")
_LETTER = re.compile(r"\(?([A-Za-z])[.)]?")
_NAMED_LETTER = re.compile(rf"(?:option|choice|answer|ending)[\s_:]*{_LETTER.pattern}", re.IGNORECASE)
_GAPS = ("NA", "N/A", "n/a", "NaN", "nan")  # as R, people and NumPy write a missing value
# How unlikely it must be that answers which count from 0 have no 0 among them, for the reader to ask.
_SUSPECT = 0.001


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    if len(values) < len(pairs):
        raise RowError("the key occurs twice in one object.", Counter(key for key, _ in pairs).most_common(1)[0][0])
    return values


JSON = json.JSONDecoder(object_pairs_hook=_object, strict=False)


class Formatted(float):
    """A workbook's number that is shown with more than its digits, as in 50% or $5."""

    number_format: str


def is_blank(value: object) -> bool:
    """Whether a cell is empty."""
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


class Endings(NamedTuple):
    """A row's endings, the `keys` by which an answer may name them, and `marks` that are 1 for the right one."""

    texts: Sequence[Any]
    keys: Sequence[str] = ()
    marks: Sequence[Any] = ()


def mapped_endings(value: Any, column: str) -> Endings | None:
    """The endings of a cell that gives each a key or a mark, as `{"A": "Yes."}` and `{"Yes.": 1}` do. Else None."""
    if isinstance(value, str) and value.startswith(('{"', '[{"')):  # as CSV holds it
        with suppress(ValueError, RecursionError):
            value = JSON.decode(value)
    if isinstance(value, list) and value and all(isinstance(v, Mapping) and "text" in v for v in value):
        return _keyed([item["text"] for item in value], [item.get("label") for item in value], column)
    if not isinstance(value, Mapping) or not value:
        return None
    if {"text", "label"} <= value.keys():
        return _keyed(listed(value["text"], column) or (), listed(value["label"], column) or (), column)
    if {"choices", "labels"} <= value.keys():
        texts, marks = (listed(value[name], column) or () for name in ("choices", "labels"))
        return Endings(texts, marks=marks) if len(texts) == len(marks) else None
    # Parquet gives each row the keys of all the others, with no value.
    filled = {key: item for key, item in value.items() if not is_blank(item)}
    has_keys = all(_KEY.fullmatch(str(key)) for key in value)
    is_numbers = all(isinstance(item, int | float) for item in filled.values())
    if is_numbers and (not has_keys or re.search("score|target", column, re.IGNORECASE)):
        return Endings(list(filled), marks=list(filled.values()))
    if not has_keys:
        return None
    keys = sorted(value, key=lambda key: str(key).upper().zfill(4))
    while len(keys) > 1 and keys[-1] not in filled:
        keys.pop()
    return _keyed([value[key] for key in keys], keys, column)


def _keyed(texts: Sequence[Any], given: Sequence[Any], column: str) -> Endings:
    keys = [to_text(key, column).upper() for key in given]
    if any(keys) and (len(keys) != len(texts) or len(set(keys)) < len(keys)):
        raise RowError(f"each of the {len(texts)} endings needs a key of its own, and they are {quote(keys)}.", column)
    return Endings(texts, keys if any(keys) else ())


def without_letters(endings: Sequence[str]) -> list[str] | None:
    """The texts of endings that are lettered in order, as in "(A) Red" or "A) Red". None for any others.

    "A." and "A:" stay, since they may be an initial or a speaker.
    """
    found = [match for ending in endings if (match := _LETTERED.fullmatch(ending))]
    if len(endings) < 2 or tuple(match[1] for match in found) != LETTERS[: len(endings)] or len(endings) > len(LETTERS):
        return None
    texts = [match[2] for match in found]
    # In "(A) only" beside "(B) only", and in "(A) and (B)", a letter points to a part of the story.
    return None if len(set(texts)) == 1 or re.match(r"(,|and|or|&) *\(?[A-Z]\)", texts[0]) else texts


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


# Answers


def marked_answer(marks: Sequence[Any], column: str) -> int:
    """The index of the one ending that is marked 1, or `UNKNOWN` if all are 0."""
    if any(mark not in (0, 1) for mark in marks):
        raise RowError(f"each ending's mark must be 1 for right or 0 for wrong, and they are {quote(marks)}.", column)
    if sum(marks) > 1:
        raise RowError(f"{sum(marks):g} right endings. A row has one.", column)
    return marks.index(1) if 1 in marks else UNKNOWN


def as_number(value: object) -> int | None:
    """The whole number that a cell holds or spells, or None."""
    if isinstance(value, str):
        match = _WHOLE_NUMBER.fullmatch(value.strip())
        return int(match[1]) if match else None
    if isinstance(value, float):
        return int(value) if value.is_integer() else None
    return value if isinstance(value, int) and not isinstance(value, bool) else None


def _with_text(text: str, endings: Sequence[str]) -> list[int]:
    def loose(words: str) -> list[str]:
        return words.casefold().split()

    exact = [index for index, ending in enumerate(endings) if ending == text]
    return exact or [index for index, ending in enumerate(endings) if loose(ending) == loose(text)]


class AnswerReader:
    """Reads the answers of one file, and afterwards checks that they count from where they were taken to."""

    def __init__(self) -> None:
        self.first_number: tuple[str, str] | None = None
        self.saw_zero = False
        self.base_is_open = False
        self.one_past_the_end: tuple[str, str] | None = None
        self.further_out = False
        self.from_zero = 0
        self.chance_of_no_zero = 1.0

    def read(
        self, value: object, endings: Sequence[str], keys: Sequence[str], place: str, column: str, base: int | None
    ) -> int:
        """The index of the ending that a number, letter, key or text names, or `UNKNOWN` for an empty cell.

        `base` is the number of the first ending, or None where neither the column's name nor an option gives it.
        """
        if isinstance(value, list | tuple):
            if len(value) > 1:
                raise RowError(f"the list {quote(value)} gives {len(value)} answers. A row has one.", column)
            value = value[0] if value else None
        if is_blank(value):
            return UNKNOWN
        number = as_number(value)
        if number is None:
            return self._from_text(value, endings, keys, column)
        if base is None and number != UNKNOWN and any(map(str.isdecimal, keys)):
            if str(number) not in keys:
                raise RowError(f"the answer {number} isn't among the endings' keys, {quote(keys)}.", column)
            return keys.index(str(number))
        if base is None and _with_text(str(value).strip(), endings):
            raise RowError(
                f"{quote(value)} could be an ending's number or its text. If it's a number, pass --label-base.", column
            )
        if number == UNKNOWN:
            return UNKNOWN
        self.first_number = self.first_number or (place, column)
        self.saw_zero |= number == 0
        self.base_is_open |= base is None
        first = base or 0
        if first <= number < first + len(endings):
            if first == 0:
                self.from_zero += 1
                self.chance_of_no_zero *= 1 - 1 / len(endings)
            return number - first
        if first == 0 and number == len(endings):
            self.one_past_the_end = self.one_past_the_end or (place, column)
        else:
            self.further_out = True
        hint = " If the answers count from 0, pass --label-base 0." if number == 0 else ""
        last = first + len(endings) - 1
        raise RowError(
            f"the answer {quote(number)} is out of range. With {len(endings)} endings it is {first} to {last}.{hint}",
            column,
        )

    def _from_text(self, value: object, endings: Sequence[str], keys: Sequence[str], column: str) -> int:
        text = value.strip() if isinstance(value, str) else ""
        if text in keys[: len(endings)]:
            return keys.index(text)
        meanings = set(_with_text(text, endings))
        if text in _GAPS and not meanings:
            return UNKNOWN
        letter = _LETTER.fullmatch(text) or (not meanings and _NAMED_LETTER.fullmatch(text))
        letters = (keys if any(map(str.isalpha, keys)) else LETTERS)[: len(endings)]
        if letter and letter[1].upper() in letters:
            meanings.add(letters.index(letter[1].upper()))
        if len(meanings) > 1:
            or_letter = ", or pass --label-base to say that no answer is a text" * (text in LETTERS)
            raise RowError(
                f"the answer {quote(value)} could mean more than one ending. Give its number{or_letter}.", column
            )
        if not meanings:
            raise RowError(
                f"the answer {quote(value)} isn't the number, letter or text of one of the {len(endings)} endings.",
                column,
            )
        return meanings.pop()

    def check_base(self, source: str, bad_rows: int) -> None:
        """Refuse answers that seem to count from 1, or that could count from either."""
        if self.saw_zero or self.further_out:
            return
        if self.one_past_the_end:
            place, column = self.one_past_the_end
            raise DataError(
                f"{source}, {place}, column {quote(column)}: the answer is out of range, and none is 0, so the "
                "column seems to count from 1. If it does, pass --label-base 1 (label_base=1 in Python)."
            )
        if self.base_is_open and self.first_number and not bad_rows:
            place, column = self.first_number
            raise DataError(
                f"{source}, {place}, column {quote(column)}: the answers could count from 0 or from 1. "
                "Say which with --label-base (label_base in Python)."
            )

    def check_zeros(self, source: str) -> None:
        """Refuse many answers with no 0. If they count from 1 and the last ending is never right, all are in range."""
        if not self.saw_zero and self.chance_of_no_zero < _SUSPECT:
            raise DataError(
                f"{source}: none of the {self.from_zero:,} answers is 0, so they very likely count from 1. "
                "If they do, pass --label-base 1, and if they count from 0, --label-base 0 (label_base in Python)."
            )
