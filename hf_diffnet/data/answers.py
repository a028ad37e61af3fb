"""The right ending's index, from a number, a letter or the ending's own text."""

import re
from collections.abc import Sequence

from ..errors import DataError
from .cells import is_blank
from .examples import UNKNOWN
from .problems import RowError, quote

_WHOLE_NUMBER = re.compile(r"([+-]?\d{1,9})(?:[.,]0*)?(?:[eE][+-]?0+)?")
_LETTER = re.compile(r"\(?([A-Za-z])[.)]?")


def _as_number(value: object) -> int | None:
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

    def read(self, value: object, endings: Sequence[str], place: str, column: str, base: int | None) -> int:
        """`base` is None where neither the column's name nor an option gives it."""
        if is_blank(value):
            return UNKNOWN
        number = _as_number(value)
        if number is None:
            return self._from_text(value, endings, column)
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

    def _from_text(self, value: object, endings: Sequence[str], column: str) -> int:
        meanings: set[int] = set()
        if isinstance(value, str):
            meanings.update(_with_text(value.strip(), endings))
            letter = _LETTER.fullmatch(value.strip())
            if letter and (index := ord(letter[1].lower()) - ord("a")) < len(endings):
                meanings.add(index)
        if len(meanings) > 1:
            raise RowError(f"the answer {quote(value)} could mean more than one ending. Give its number.", column)
        if not meanings:
            raise RowError(
                f"the answer {quote(value)} isn't the number, letter or text of one of the {len(endings)} endings.",
                column,
            )
        return meanings.pop()

    def check_base(self, source: str, bad_rows: int) -> None:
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
