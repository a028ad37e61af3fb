"""Excel workbooks (.xlsx)."""

import os
import re
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import openpyxl

from ...errors import DataError
from .. import limits
from ..cells import Formatted
from ..options import ReadOptions
from ..problems import Record, one_line, quote_all
from ..text import printable
from .decoding import CHUNK
from .headers import Line, first_rows, rate_header, table_records

EXCEL_ROWS = 1_048_576
MOST_TAGS_AT_ONCE = 1_000_000
# Number formats that add no sign or word to a positive number. `_)` and `* ` only pad it.
_DIGITS_ALONE = re.compile(r"(?:General|@|[#0,. ]|[_*].)*(?:;.*)?", re.IGNORECASE)


def _check_archive(file: IO[bytes], source: str) -> None:
    """openpyxl holds a whole row, a whole shared string or a whole other part in memory, so each is bounded here."""
    most = limits.most_unpacked(os.fstat(file.fileno()).st_size, limits.WORKBOOK_BYTES)
    with zipfile.ZipFile(file) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise DataError(f"{source} is a zip archive, but not an Excel workbook. Unpack it, or save it as .xlsx.")
        if (size := sum(part.file_size for part in archive.infolist())) > most:
            raise DataError(f"{source} unpacks to {size:,} bytes, and its limit is {most:,}. Save it as CSV.")
        for part in archive.infolist():
            if not part.filename.endswith((".xml", ".rels")) or "calcChain" in part.filename:
                continue
            with archive.open(part) as content:
                tags = 0
                while chunk := content.read(CHUNK):
                    tags = 0 if b"row>" in chunk or b"si>" in chunk else tags + chunk.count(b"<")
                    if tags > MOST_TAGS_AT_ONCE or b"<!ENTITY" in chunk:
                        raise DataError(f"{source}: its part {printable(part.filename)} is past the limit on markup.")


@dataclass(frozen=True)
class ExcelError:
    """A cell such as #NAME?. It isn't text, so it stops the reading if its column is used."""

    code: str


def _cell(cell: Any) -> Any:
    if cell.data_type == "e":
        return ExcelError(cell.value)
    if isinstance(cell.value, str):
        return cell.value.replace("_x000D_", "").replace("\r\n", "\n")
    if type(cell.value) in (int, float) and not _DIGITS_ALONE.fullmatch(cell.number_format):
        number = Formatted(cell.value)
        number.number_format = cell.number_format
        return number
    return cell.value


def _sheet_rows(sheet: Any, source: str) -> Iterator[Line]:
    sheet.reset_dimensions()  # some writers state a size that leaves rows out
    for number, cells in enumerate(sheet.iter_rows(), 1):
        if number > EXCEL_ROWS:
            raise DataError(f"{source} has more than Excel's limit of {EXCEL_ROWS:,} rows.")
        yield f"row {number}", [_cell(cell) for cell in cells]


def _data_sheet(book: Any, source: str, options: ReadOptions) -> Any:
    scores = {
        sheet: rate_header(rows, options)[0]
        for sheet in book.worksheets
        if (rows := first_rows(_sheet_rows(sheet, source)))
    }
    if not scores:
        raise DataError(f"{source} is empty.")
    if len(tables := [sheet.title for sheet, score in scores.items() if score >= 2]) > 1:
        raise DataError(f"{source} has stories in the sheets {quote_all(tables)}. Save each as a file of its own.")
    return max(scores, key=lambda sheet: scores[sheet])


def workbook_records(file: IO[bytes], source: str, options: ReadOptions) -> Iterator[Record]:
    try:
        _check_archive(file, source)
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which hold no text
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        yield from table_records(_sheet_rows(_data_sheet(book, source, options), source), source, options, pad=True)
    except (DataError, Warning):
        raise
    except Exception as error:  # openpyxl lets through whatever its zip and XML parsers raise
        raise DataError(f"{source} can't be read as an Excel workbook: {one_line(error)}") from None
