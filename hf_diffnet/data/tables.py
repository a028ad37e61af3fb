"""Rows under a header: CSV, TSV and Excel workbooks."""

import csv
import io
import os
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, KeysView, Sequence
from dataclasses import dataclass
from itertools import chain, count, islice
from typing import IO, Any

from ..errors import DataError
from . import limits
from .cells import Formatted, is_blank
from .decoding import CHUNK, lines, too_long
from .options import ReadOptions
from .problems import Record, RowError, one_line, quote_all
from .schemas import column_numbers, find_schema, header_score

SEPARATORS = "\t,;|"
EXCEL_ROWS = 1_048_576
HEADER_WITHIN = 30
EMPTY_ROWS_ABOVE = 10_000
BY_NUMBER = (
    " If the file has no header, give its columns by number, from 1, as in --story-column 1 --ending-column 2,3 "
    "--label-column 4."
)
Line = tuple[str, Sequence[Any] | RowError]

# Text that already has such apostrophes gets one more, so that the removal is exact.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[=+\-@＝＋－＠])")
_QUOTED = re.compile(r'"(?:[^"]++|"")*+"')
# Number formats that add no sign or word to a positive number. `_)` and `* ` only pad it.
_DIGITS_ALONE = re.compile(r"(?:General|@|[#0,. ]|[_*].)*(?:;.*)?", re.IGNORECASE)


# The header


def _names(cells: Sequence[Any] | RowError) -> list[str]:
    if isinstance(cells, RowError):
        return []
    names = ["" if cell is None else str(cell).strip() for cell in cells[: limits.COLUMNS]]
    while names and not names[-1]:
        names.pop()
    return names


def _filled_rows(rows: Iterable[Line]) -> Iterator[Line]:
    return (row for row in rows if isinstance(row[1], RowError) or not all(map(is_blank, row[1])))


def _first_rows(rows: Iterator[Line]) -> list[Line]:
    """The rows among which the header must be."""
    found, size = [], 0
    for row in islice(_filled_rows(islice(rows, EMPTY_ROWS_ABOVE)), HEADER_WITHIN):
        found.append(row)
        size += 0 if isinstance(row[1], RowError) else sum(8 + len(str(cell)) for cell in row[1])
        if size > limits.ROW_CHARACTERS:
            break
    return found


def _has_no_header(rows: Sequence[Line], options: ReadOptions) -> bool:
    """Whether the options number the columns, and no header has those numbers, or names that the reader knows."""
    numbers = column_numbers(options)
    is_named = any(numbers <= set(_names(cells)) for _, cells in rows)
    return not is_named and header_score(_names(rows[0][1]), ReadOptions()) < 2


def _rate_header(rows: Sequence[Line], options: ReadOptions) -> tuple[int, int, int]:
    """The likeliest header's known names, its width and its index. Of equals, the first wins."""
    rated = [(header_score(names := _names(cells), options), len(names)) for _, cells in rows]
    if not rated:
        return 0, 0, 0
    if _has_no_header(rows, options):
        return 0, min((width for _, width in rated if width), default=0), 0
    index = max(range(len(rated)), key=lambda index: (rated[index][0], min(rated[index][1], 2)))
    return *rated[index], index


def _is_bare_corpus(rows: Sequence[Line]) -> bool:
    """Copies of ROCStories often have five sentences a row and no header."""
    first = _names(rows[0][1])
    return len(first) == 5 and sum(" " in cell and cell[-1] in ".!?\"'" for cell in first) >= 3


def table_records(rows: Iterable[Line], source: str, options: ReadOptions, *, pad: bool = False) -> Iterator[Record]:
    """With `pad`, a short row has empty cells at its end, as in a workbook."""
    rest = iter(rows)
    start = _first_rows(rest)
    if not start:
        if late := next(_filled_rows(rest), None):
            raise DataError(f"{source}, {late[0]}: more than {EMPTY_ROWS_ABOVE:,} empty rows stand above the header.")
        raise DataError(f"{source} is empty.")
    score, _, index = _rate_header(start, options)
    if _has_no_header(start, options):
        width = next((len(cells) for _, cells in start if not isinstance(cells, RowError)), 0)
        names, body = [str(number) for number in range(1, width + 1)], start
    elif not score and _is_bare_corpus(start):
        names, body = [f"sentence{number}" for number in range(1, 6)], start
    else:
        place, cells = start[index]
        names, body = _names(cells), start[index + 1 :]
        try:
            if isinstance(cells, RowError):
                raise cells
            if len(cells) > limits.COLUMNS:
                raise RowError(f"more than the limit of {limits.COLUMNS:,} columns.")
            find_schema(names, options, corpus=True)
        except RowError as error:
            raise DataError(f"{source}, {place}{error}{BY_NUMBER * (score < 2)}") from None
        for above, cells in start[:index]:
            if sum(map(bool, _names(cells))) >= max(3, sum(map(bool, names)) - 1):
                raise DataError(f"{source}, {above}: this looks like data, but the header is below it, in {place}.")
        if index:
            warnings.warn(f"{source}: the header is {place}, and the text above it was skipped.", stacklevel=1)

    for place, cells in chain(body, _filled_rows(rest)):
        if isinstance(cells, RowError):
            yield Record(place, cells)
        elif len(cells) < len(names) and not pad:
            cause = f"missing. The row is short: it has {len(cells)} of the header's {len(names)} cells."
            yield Record(place, RowError(cause, names[len(cells)]))
        elif not all(map(is_blank, cells[len(names) :])):
            cause = f"{len(cells)} cells under a header of {len(names)}. Text that holds the separator needs quotes."
            yield Record(place, RowError(cause))
        elif body is not start and str(cells[0]).strip() == names[0] and _names(cells) == names:
            warnings.warn(f"{source} repeats its header, and the repeats were skipped.", stacklevel=1)
        else:
            yield Record(place, dict(zip(names, chain(cells, [None] * (len(names) - len(cells))), strict=False)))


# CSV and TSV


def defuse(text: str) -> str:
    """The text, after an apostrophe if a spreadsheet would run it as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


class Restored(str):
    """Text whose apostrophe the reader removed, and which gets it back when its row is written as it came."""


def restore(text: str) -> str:
    """The text that `defuse` was given."""
    return Restored(text[1:]) if text.startswith("'") and _FORMULA.match(text) else text


def _quoted_rows(text: IO[str], source: str, separator: str) -> Iterator[Line]:
    """Rows are numbered as a spreadsheet shows them, with the line too where the two differ."""
    size, place = 0, ""

    def counted() -> Iterator[str]:
        nonlocal size
        for line in lines(text, source):
            size += len(line)
            if size > limits.ROW_CHARACTERS:
                raise too_long(source, place)
            yield line

    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_CHARACTERS))
    reader = csv.reader(counted(), delimiter=separator, strict=True, skipinitialspace=True)
    for number in count(1):
        size, line = 0, reader.line_num + 1
        place = f"row {number}" if line == number else f"row {number} (line {line})"
        try:
            yield place, next(reader)
        except StopIteration:
            return
        except csv.Error:
            yield place, RowError('a quotation mark opens a cell and doesn\'t close it. Inside quotes, write " as "".')


def _tabbed_rows(text: IO[str], source: str) -> Iterator[Line]:
    for number, line in enumerate(lines(text, source), 1):
        cells = line.rstrip("\n").split("\t")
        unquoted = [c[1:-1].replace('""', '"') if '""' in c and _QUOTED.fullmatch(c) else c for c in cells]
        yield f"row {number}", unquoted


def _quotes_are_text(text: IO[str], source: str, header_index: int) -> bool:
    """Whether a TSV was written without quoting: each line is a whole row, and some quotation mark encloses no cell."""
    stray, tabs = False, None
    for line in islice(filter(str.strip, lines(text, source)), header_index, None):
        tabs = line.rstrip().count("\t") if tabs is None else tabs
        if line.count("\t") < tabs or line.rstrip().count("\t") > tabs:
            return False
        if not stray and '"' in line:
            stray = any('"' in cell and not _QUOTED.fullmatch(cell.strip()) for cell in line.split("\t"))
    return stray


def _is_ours(columns: KeysView[str]) -> bool:
    """Whether a file has the columns that `write_rows` gives it. In any other, apostrophes are part of the text."""
    return "id" in columns and "story" in columns and ("endings" in columns or len(columns) == 2)


def delimited_records(text: IO[str], source: str, options: ReadOptions) -> Iterator[Record]:
    """The rows of CSV or TSV, split at the separator that gives the best header."""
    text.seek(0)
    sample = io.StringIO(text.read(CHUNK))
    ratings = {
        separator: _rate_header(_first_rows(_quoted_rows(sample, source, separator)), options)
        for separator in SEPARATORS
    }
    separator = max(ratings, key=lambda separator: ratings[separator][:2])
    if not ratings[separator][0] and ratings["\t"][1] > 1:
        separator = "\t"  # prose has commas, but no tabs
    if separator == "\t" and _quotes_are_text(text, source, ratings[separator][2]):
        rows = _tabbed_rows(text, source)
    else:
        rows = _quoted_rows(text, source, separator)
    for place, values in table_records(rows, source, options):
        if not isinstance(values, RowError) and _is_ours(values.keys()):
            values = {name: restore(cell) for name, cell in values.items()}
        yield Record(place, values)


# Workbooks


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
        sheet: _rate_header(rows, options)[0]
        for sheet in book.worksheets
        if (rows := _first_rows(_sheet_rows(sheet, source)))
    }
    if not scores:
        raise DataError(f"{source} is empty.")
    if len(tables := [sheet.title for sheet, score in scores.items() if score >= 2]) > 1:
        raise DataError(f"{source} has stories in the sheets {quote_all(tables)}. Save each as a file of its own.")
    return max(scores, key=lambda sheet: scores[sheet])


def workbook_rows(file: IO[bytes], source: str, options: ReadOptions) -> Iterator[Line]:
    """The rows of the one sheet of an .xlsx file that has stories."""
    import openpyxl  # calamine is faster, but reads #NAME? as an empty cell and 50% as 0.5

    most = min(limits.WORKBOOK_BYTES, limits.PACKING_RATIO * os.fstat(file.fileno()).st_size)
    try:
        with zipfile.ZipFile(file) as archive:
            if "xl/workbook.xml" not in archive.namelist():
                raise DataError(f"{source} is a zip archive, but not an .xlsx workbook. Unpack it, or save it as one.")
            if (size := sum(part.file_size for part in archive.infolist())) > most:
                raise DataError(f"{source} unpacks to {size:,} bytes, and its limit is {most:,}. Save it as CSV.")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which hold no text
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        yield from _sheet_rows(_data_sheet(book, source, options), source)
    except (DataError, Warning):
        raise
    except Exception as error:  # openpyxl lets through whatever its zip and XML parsers raise
        raise DataError(f"{source} can't be read as an Excel workbook: {one_line(error)}") from None
