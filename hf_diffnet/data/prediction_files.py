"""The lines and numbers of a predictions file. Unlike DATA, it often has no header, and may hold only numbers."""

import csv
import io
import json
import math
import re
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from ..errors import DataError
from . import limits
from .cells import is_blank
from .decoding import head, open_raw, open_text, unpacked
from .formats import opened_records, whole_text
from .options import ReadOptions
from .problems import Record, RowError, one_line, quote
from .tables import Line, workbook_rows

SUBMISSION = "answer.txt"
_NUMBER = re.compile(r"[-+]?((\d+([.,]\d*)?|\.\d+)(e[-+]?\d+)?|inf(inity)?|nan)", re.IGNORECASE)
_LIST = re.compile(r"(?:tensor\(|array\()?\[(.*)\]\)?|\((.*,.*)\)", re.DOTALL)
_NAMES = re.compile(r"id|(y_)?pred(ictions?)?|label|answer|scores|logits", re.IGNORECASE)


def as_number(cell: Any) -> float | None:
    """A cell's number, which may have a decimal comma, or None."""
    is_number = not isinstance(cell, list | dict) and _NUMBER.fullmatch(text := str(cell).strip())
    return float(text.replace(",", ".")) if is_number else None


def is_fraction(cell: Any) -> bool:
    """Whether a cell holds a number that isn't whole, and so is neither an answer nor an id."""
    return (number := as_number(cell)) is not None and math.isfinite(number) and not number.is_integer()


def as_numbers(cell: Any) -> Sequence[Any]:
    """The items of a list of numbers, or of one as JSON, Python, NumPy or torch print it. Empty for any other cell."""
    if isinstance(cell, str) and (found := _LIST.fullmatch(cell.strip())):
        cell = re.sub(r"np\.float\d+\(|[(),]", " ", found[1] or found[2] or "").split()
    return cell if isinstance(cell, list) and any(as_number(item) is not None for item in cell) else ()


def _split(text: str, separator: str) -> list[tuple[str, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_CHARACTERS))
    rows = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    return [(f"row {number}", cells) for number, cells in enumerate(rows, 1) if not all(map(is_blank, cells))]


def _text_rows(text: str, path: Path) -> Sequence[Line]:
    """The rows of a JSON list, or of text with any usual separator."""
    with suppress(ValueError, RecursionError):
        if isinstance(items := json.loads(text), list):
            return [(f"row {at}", item if isinstance(item, list) else [item]) for at, item in enumerate(items, 1)]
    if named := re.match(r'"?sep=([^"\r\n])"?(?=[\r\n])', text):  # Excel's
        return _split(text[named.end() :], named[1])
    text = text.removeprefix("# ")  # NumPy's mark of a header
    for separator in "" if text.lstrip().startswith("[") else "\t;,| ":
        rows = _split(re.sub(r"(?m) +(?=\r?$)", "", text) if separator == " " else text, separator)
        lone = [(place, cells[0]) for place, cells in rows if len(cells) < 2]
        are_words = separator == " " and any(as_number(own[-1]) is None and len(own[-1]) > 1 for _, own in rows[1:])
        if not lone and not are_words:
            return rows
        if separator != " " and any(own[1:] and any(map(_NAMES.fullmatch, own)) for _, own in rows):
            raise DataError(f"{path}, {lone[0][0]}: {quote(lone[0][1])} is no row of the table. Remove or complete it.")
    return _split(text, "\t")


def _has_header(rows: Sequence[Sequence[Any]]) -> bool:
    """A wrong verdict here can't change a figure: it leaves a row too many or too few, which is refused."""

    def kind(cell: Any) -> str:
        return (
            "number" if as_number(cell) is not None or as_numbers(cell) else "letter" if len(str(cell)) < 2 else "text"
        )

    first, *below = rows
    if len(first) > 1 and (first[0] == "" or list(first) == [str(number) for number in range(len(first))]):
        return first[0] == "" or any(is_fraction(cell) for row in below for cell in row)  # pandas' own names
    return any(
        _NAMES.fullmatch(str(cell))
        or (
            below and kind(cell) not in ("number", *(kind(row[at]) for row in below if at < len(row) and row[at] != ""))
        )
        for at, cell in enumerate(first)
    )


def _table_records(lines: Iterable[Any], path: Path) -> list[Record]:
    rows = [
        (place, [cell.strip() if isinstance(cell, str) else "" if cell is None else cell for cell in cells])
        for place, cells in lines
        if not all(map(is_blank, cells))
    ]
    if rows and _has_header([cells for _, cells in rows]):
        names = [str(name) or f"Unnamed: {at}" for at, name in enumerate(rows.pop(0)[1])]  # as pandas calls them
    else:
        names = [str(at + 1) for at in range(max((len(cells) for _, cells in rows), default=0))]
    if len(set(names)) < len(names):
        raise DataError(f"{path}: two columns have one name. Rename or remove one.")
    wide = RowError("the row has more cells than the header. Text that holds the separator needs quotes.")
    return [
        Record(place, dict(zip(names, cells, strict=False)) if all(map(is_blank, cells[len(names) :])) else wide)
        for place, cells in rows
    ]


def _records(file: IO[bytes], path: Path) -> list[Record]:
    if zipfile.is_zipfile(file) and SUBMISSION in (archive := zipfile.ZipFile(file)).namelist():
        if archive.getinfo(SUBMISSION).file_size > limits.SMALL_BYTES:
            raise DataError(f"{path} is past the limit of {limits.SMALL_BYTES:,} bytes for a submission.")
        file = archive.open(SUBMISSION)
    elif head(file).startswith(b"PK\x03\x04"):
        return _table_records(workbook_rows(file, str(path), ReadOptions()), path)
    if not head(file).startswith(b"PAR1"):
        text = open_text(file, str(path))
        if not re.search(r'\A\s*(\[\s*)?\{|\n\{"', text.read(4096)):
            try:
                return _table_records(
                    _text_rows(whole_text(text, str(path), limits.LOADED_BYTES, "predictions."), path), path
                )
            except csv.Error as error:
                raise DataError(f"{path} can't be read: {one_line(error)}") from error
        text.detach()  # type: ignore[attr-defined]
    file.seek(0)
    return list(opened_records(file, path, ReadOptions()))


def read_table(path: Path) -> list[Record]:
    """A file's lines, of which there is at least one. Without a header, the columns are named "1", "2" and so on."""
    with open_raw(path) as raw, unpacked(raw, path) as file:
        records = _records(file, path)
    if not records:
        raise DataError(f"{path} holds no predictions.")
    return records
