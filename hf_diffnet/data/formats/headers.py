"""What CSV files and workbooks share: finding the header, and matching cells to it."""

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from ...errors import DataError
from .. import limits
from ..cells import is_blank
from ..layouts import column_numbers, find_layout, header_score
from ..options import AnyTable, ReadOptions
from ..problems import Record, RowError

HEADER_WITHIN = 30
EMPTY_ROWS_ABOVE = 10_000
BY_NUMBER = (
    " If the file has no header, give its columns by number, from 1, as in --story-column 1 --ending-column 2,3 "
    "--label-column 4."
)
Line = tuple[str, Sequence[Any] | RowError]


def _names(cells: Sequence[Any] | RowError) -> list[str]:
    if isinstance(cells, RowError):
        return []
    names = ["" if cell is None else str(cell).strip() for cell in cells[: limits.COLUMNS]]
    while names and not names[-1]:
        names.pop()
    return names


def _filled_rows(rows: Iterable[Line]) -> Iterator[Line]:
    return (row for row in rows if isinstance(row[1], RowError) or not all(map(is_blank, row[1])))


def first_rows(rows: Iterator[Line]) -> list[Line]:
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


def rate_header(rows: Sequence[Line], options: ReadOptions) -> tuple[int, int, int]:
    """The likeliest header's known names, its width and its index. Of equals, the first wins."""
    rated = [(header_score(names := _names(cells), options), len(names)) for _, cells in rows]
    if not rated:
        return 0, 0, 0
    if _has_no_header(rows, options):
        return 0, min((width for _, width in rated if width), default=0), 0
    if isinstance(options, AnyTable) and rated[0][1] > 1:
        return rated[0][0], limits.COLUMNS + rated[0][1], 0  # outdoes a separator that splits only later rows
    index = max(range(len(rated)), key=lambda index: (rated[index][0], min(rated[index][1], 2)))
    return *rated[index], index


def _is_bare_corpus(rows: Sequence[Line]) -> bool:
    """Copies of ROCStories often have five sentences a row and no header."""
    first = _names(rows[0][1])
    return len(first) == 5 and sum(" " in cell and cell[-1] in ".!?\"'" for cell in first) >= 3


def _opens_with_names(rows: Sequence[Line]) -> bool:
    """For a table of answers or scores: its first row ends in a word, or in a letter or digit above fractions."""
    first, second = ((_names(cells) or [""])[-1] for _, cells in (rows[0], rows[min(1, len(rows) - 1)]))
    if re.fullmatch(r"\w", first):
        return len(_names(rows[0][1])) > 1 and "." in second
    return not re.fullmatch(r"[-+]?([\d.]+(e[-+]?\d+)?|inf|nan)", first, re.IGNORECASE)


def table_records(rows: Iterable[Line], source: str, options: ReadOptions, *, pad: bool = False) -> Iterator[Record]:
    """With `pad`, a short row has empty cells at its end, as in a workbook."""
    rest = iter(rows)
    start = first_rows(rest)
    if not start:
        if late := next(_filled_rows(rest), None):
            raise DataError(f"{source}, {late[0]}: more than {EMPTY_ROWS_ABOVE:,} empty rows stand above the header.")
        raise DataError(f"{source} is empty.")
    score, _, index = rate_header(start, options)
    if isinstance(options, AnyTable) and _opens_with_names(start):
        names, body = _names(start[0][1]), start[1:]
        if body and all(len(_names(cells)) > len(names) for _, cells in body[-2:]):
            raise DataError(f"{source}, {start[0][0]}: the header is narrower than the rows. Remove any text above it.")
    elif isinstance(options, AnyTable) or _has_no_header(start, options):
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
            find_layout(names, options, corpus=True)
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
