"""From an answer, which is a number, a letter, a key or a text, to the index of its ending."""

import re
import warnings
from collections.abc import Sequence

from ..errors import DataError
from .cells import is_blank
from .examples import LETTERS, UNKNOWN
from .problems import RowError, quote

_WHOLE_NUMBER = re.compile(r"([+-]?\d{1,9})(?:[.,]0*)?(?:[eE][+-]?0+)?")
_LETTER = re.compile(r"\(?([A-Za-z])[.)]?")
_NAMED_LETTER = re.compile(rf"(?:option|choice|answer|ending)[\s_:]*{_LETTER.pattern}", re.IGNORECASE)
# How unlikely it must be that answers which count from 0 have no 0 among them, to be worth a warning.
_SUSPECT = 0.001


def as_number(value: object) -> int | None:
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
        """`base` is None where neither the column's name nor an option gives it."""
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
        if text == "NA" and not meanings:  # how R writes a gap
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

    def warn_of_base(self, source: str) -> None:
        """Answers that count from 1 are all in range, and so pass for right, if the last ending is never the one."""
        if not self.saw_zero and self.chance_of_no_zero < _SUSPECT:
            warnings.warn(
                f"{source}: none of the {self.from_zero:,} answers is 0, yet they were read as counting from 0. "
                "If they count from 1, pass --label-base 1. If not, --label-base 0 ends this warning.",
                stacklevel=1,
            )
