"""CSV and TSV, with any usual separator, and the apostrophe that keeps a spreadsheet from running a cell."""

import csv
import io
import re
from collections.abc import Iterator, KeysView
from itertools import count, islice
from typing import IO

from .. import limits
from ..options import ReadOptions
from ..problems import Record, RowError
from .decoding import CHUNK, lines, too_long
from .headers import Line, first_rows, rate_header, table_records

# Text that already has such apostrophes gets one more, so that the removal is exact.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[=+\-@＝＋－＠])")


def defuse(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


class Restored(str):
    """Text whose apostrophe the reader removed, and which gets it back when its row is written as it came."""


def restore(text: str) -> str:
    return Restored(text[1:]) if text.startswith("'") and _FORMULA.match(text) else text


SEPARATORS = "\t,;|"
_QUOTED = re.compile(r'"(?:[^"]++|"")*+"')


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
    text.seek(0)
    sample = io.StringIO(text.read(CHUNK))
    ratings = {
        separator: rate_header(first_rows(_quoted_rows(sample, source, separator)), options) for separator in SEPARATORS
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
