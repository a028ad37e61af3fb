"""Bad rows, gathered so that one message can name several."""

import reprlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ..errors import DataError
from .text import printable

SHOWN = 10
GIVE_UP_AFTER = 1_000
CONVERT = "To convert the file with `datasets`, see 'Other layouts' in docs/data.md."

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 60
_SHORT.maxlevel = 2


class RowError(Exception):
    """One row is bad. Reading goes on, to find the others."""

    def __init__(self, cause: str, column: str | None = None) -> None:
        super().__init__(f", column {quote(column)}: {cause}" if column is not None else f": {cause}")


class Record(NamedTuple):
    """A row as its format holds it, or why it couldn't be read. `place` is, for instance, "row 7"."""

    place: str
    values: Mapping[str, Any] | RowError


class Problems:
    """The bad rows of one file: their number, and the messages of the first few."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.count = 0
        self.lines: list[str] = []

    def add(self, place: str, error: RowError) -> None:
        self.count += 1
        if self.count <= SHOWN:
            self.lines.append(f"{place}{error}")

    @property
    def full(self) -> bool:
        return self.count >= GIVE_UP_AFTER

    def raise_any(self) -> None:
        """Raise one `DataError` for all the rows that were added, if any were."""
        if self.count == 1:
            raise DataError(f"{self.source}, {self.lines[0]}")
        if self.count:
            least = "at least " if self.full else ""
            more = [f"and {self.count - SHOWN:,} more."] if self.count > SHOWN else []
            raise DataError("\n  ".join([f"{self.source} has {least}{self.count:,} bad rows:", *self.lines, *more]))


def quote(value: object) -> str:
    """A value from a file, short and safe enough for a message."""
    return _SHORT.repr(value)


def quote_all(values: Iterable[object]) -> str:
    """The first twenty values, quoted and joined by commas."""
    listed = list(values)
    return ", ".join(map(quote, listed[:20])) + (", ..." if len(listed) > 20 else "")


def one_line(error: BaseException) -> str:
    """A library's complaint, which may repeat the file's bytes."""
    return printable(" ".join(str(error).split())[:300]) or type(error).__name__
