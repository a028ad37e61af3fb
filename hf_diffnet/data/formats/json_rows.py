"""JSON Lines, and JSON that holds a list of rows. Both are read a row at a time."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, count
from typing import IO, Any

from ...errors import DataError
from .. import limits
from ..layouts import header_score
from ..options import ReadOptions
from ..problems import Record, RowError, one_line, quote
from .decoding import CHUNK, lines, too_long, within_limits

_SPACE = re.compile(r"\s*")
_LINE_BYTES = 4 * limits.ROW_CHARACTERS + 1
_TOO_DEEP = f"more than the limit of {limits.NESTING} levels of nesting."


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    if len(values) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise RowError("the key occurs twice in one object.", key)
            seen.add(key)
    return values


_DECODER = json.JSONDecoder(object_pairs_hook=_object, strict=False)


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(limits.NESTING):
        items = (item for parent in level for item in (parent.values() if isinstance(parent, dict) else parent))
        level = [item for item in items if isinstance(item, dict | list)]
        if not level:
            return False
    return True


def _record(place: str, value: Any) -> Record:
    if isinstance(value, dict | list) and _too_deep(value):
        return Record(place, RowError(_TOO_DEEP))
    if not isinstance(value, dict):
        return Record(place, RowError(f"expected an object with a story and endings, and found {quote(value)}."))
    return Record(place, value)


def _explain(error: Exception) -> RowError:
    if isinstance(error, RowError):
        return error
    if isinstance(error, RecursionError):
        return RowError(_TOO_DEEP)
    if isinstance(error, json.JSONDecodeError):
        return RowError(f"broken JSON. {error.msg.removesuffix(' at')} at column {error.colno}.")
    return RowError(f"broken JSON. {one_line(error)}")


def _line_records(all_lines: Iterable[str]) -> Iterator[Record]:
    for number, line in enumerate(all_lines, 1):
        if line.strip():
            try:
                yield _record(f"line {number}", _DECODER.decode(line.rstrip()))
            except (ValueError, RecursionError, RowError) as error:
                yield Record(f"line {number}", _explain(error))


class _Scanner:
    """Decodes one value after another from a window that slides over the file."""

    def __init__(self, text: IO[str], source: str) -> None:
        text.seek(0)
        self.text, self.source = text, source
        self.window, self.at, self.line = "", 0, 1

    def _extend(self) -> bool:
        more = self.text.read(CHUNK)
        self.window, self.at = self.window[self.at :] + more, 0
        return bool(more)

    def advance(self, to: int) -> None:
        self.line += self.window.count("\n", self.at, to)
        self.at = to

    def peek(self) -> str:
        """The next character that isn't a space, or "" at the file's end."""
        while True:
            space = _SPACE.match(self.window, self.at)
            self.advance(space.end() if space else self.at)
            if self.at < len(self.window) or not self._extend():
                return self.window[self.at : self.at + 1]

    def take(self, character: str) -> bool:
        found = self.peek() == character
        self.at += found
        return found

    def value(self, place: str) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self.window, self.at)
            except json.JSONDecodeError as error:
                cut_short = error.msg.startswith("Unterminated") or len(self.window) - error.pos < 16
                if cut_short and len(self.window) - self.at > limits.ROW_CHARACTERS:
                    raise too_long(self.source, place) from None
                line = self.line + self.window.count("\n", self.at, error.pos)
                if not (cut_short and self._extend()):
                    cause = error.msg.removesuffix(" at")
                    raise DataError(f"{self.source}, {place}: broken JSON. {cause} on line {line}.") from None
            except (ValueError, RecursionError, RowError) as error:
                raise DataError(f"{self.source}, {place}{_explain(error)}") from None
            else:
                self.advance(end)
                return value


def _document_records(text: IO[str], source: str) -> Iterator[Record]:
    scanner, numbers = _Scanner(text, source), count(1)

    def record() -> Record:
        scanner.peek()
        place = f"row {next(numbers)} (line {scanner.line})"
        return _record(place, scanner.value(place))

    while scanner.peek():
        if not scanner.take("["):
            yield record()
            continue
        while not scanner.take("]"):
            yield record()
            if not scanner.take(",") and scanner.peek() != "]":
                raise DataError(f"{source}, line {scanner.line}: broken JSON. Expected ',' or ']' after a row.")


def _unwrap(record: Record, options: ReadOptions) -> Iterator[Record]:
    """The rows inside {"data": [...]}, or inside the object of columns that pandas writes. Else the row itself."""
    values = record.values
    rows: list[Any] = []
    if isinstance(values, dict) and values:
        columns = list(values.values())
        lists = [items for items in columns if isinstance(items, list) and items and isinstance(items[0], dict)]
        by_column = all(isinstance(column, dict) and column.keys() == columns[0].keys() for column in columns)
        if len(lists) == 1 and header_score(list(lists[0][0]), options) > max(1, header_score(list(values), options)):
            rows = lists[0]
        elif by_column and header_score(list(values), options):
            rows = [{name: column[key] for name, column in values.items()} for key in columns[0]]
    if not rows:
        yield record
    for number, row in enumerate(rows, 1):
        yield _record(f"row {number}", row)


def _unwrapped(records: Iterator[Record], options: ReadOptions) -> Iterator[Record]:
    for first in records:
        yield from _unwrap(first, options)
        yield from records


def json_records(text: IO[str], source: str, options: ReadOptions, *, named_lines: bool) -> Iterator[Record]:
    """`named_lines` says that the file's name promises JSON Lines, so that a broken first line is only a bad row."""
    text.seek(0)
    first = text.read(CHUNK).lstrip().partition("\n")[0].strip()
    by_line = first.startswith("{") and first.endswith("}") or (named_lines and first != "{" and first[:1] != "[")
    return _unwrapped(_line_records(lines(text, source)) if by_line else _document_records(text, source), options)


def first_line(pipe: IO[bytes]) -> tuple[bytes, bool]:
    """A pipe's bytes to the end of its first line with text, and whether that line is one of JSON Lines."""
    taken = bytearray()
    while line := pipe.readline(_LINE_BYTES):
        taken += line
        if line.strip() or len(taken) > CHUNK:
            break
    return bytes(taken), bool(re.fullmatch(rb"(\xef\xbb\xbf)?\s*+\{[^\r]*\}\s*", taken))


def arriving_records(pipe: IO[bytes], taken: bytes, source: str, options: ReadOptions) -> Iterator[Record]:
    """JSON Lines in UTF-8, with no reading ahead: the sender may wait for an answer before it sends more."""

    def decoded() -> Iterator[str]:
        for number, line in enumerate(chain(io.BytesIO(taken), iter(lambda: pipe.readline(_LINE_BYTES), b"")), 1):
            if len(line) == _LINE_BYTES:
                raise too_long(source, f"line {number}")
            try:
                yield line.decode()
            except UnicodeDecodeError:
                raise DataError(f"{source}, line {number}: the text isn't UTF-8.") from None

    return _unwrapped(_line_records(within_limits(decoded(), source)), options)
