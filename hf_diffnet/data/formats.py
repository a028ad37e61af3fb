"""Records, which are rows under their own column names, from a file of any format or from rows in memory."""

import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, count
from pathlib import Path
from typing import IO, Any
from uuid import UUID

from ..errors import DataError
from . import limits
from .cells import JSON
from .decoding import CHUNK, head, lines, open_raw, open_text, too_long, unpacked, unpacked_name, within_limits
from .options import ReadOptions
from .problems import CONVERT, Record, RowError, one_line, quote
from .schemas import header_score
from .tables import delimited_records, table_records, workbook_rows

OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook. Save it as .xlsx or CSV",
    b"%PDF-": "a PDF document, not data",
    b"\x28\xb5\x2f\xfd": "packed with zstd. Unpack it first",
    b"\x1f\x8b": "packed twice. Unpack it first",
    b"version https://git-lfs": "a Git LFS pointer, not the data. Fetch the data with `git lfs pull`",
}
_WEB_PAGE = re.compile(r"<(!doctype|html|head|body|meta|script|table|div|\?xml|!--)", re.IGNORECASE)
_NOT_SPACE = re.compile(r"\S")
_LINE_BYTES = 4 * limits.ROW_CHARACTERS + 1
_TOO_DEEP = f"more than the limit of {limits.NESTING} levels of nesting."


def file_records(path: Path, options: ReadOptions) -> Iterator[Record]:
    """The records of a file or a pipe. `options` help to find its header."""
    with open_raw(path) as raw:
        yield from opened_records(raw, path, options)


def opened_records(raw: IO[bytes], path: Path, options: ReadOptions, taken: bytes = b"") -> Iterator[Record]:
    """The records of an open file. Its content decides the format, since files are often misnamed."""
    source = str(path)
    with unpacked(raw, path, taken) as file:
        start = head(file)
        for magic, what in OTHER_FORMATS.items():
            if start.startswith(magic):
                raise DataError(f"{source} is {what}.")
        if start.startswith(b"PAR1"):
            yield from _parquet_records(file, source)
        elif start.startswith(b"PK\x03\x04"):
            yield from table_records(workbook_rows(file, source, options), source, options, pad=True)
        else:
            with open_text(file, source) as text:
                yield from _text_records(text, source, options)


def _text_records(text: IO[str], source: str, options: ReadOptions) -> Iterator[Record]:
    opening, name = text.read(4096).lstrip(), unpacked_name(source).lower()
    if opening.startswith("<") and "<copa-corpus" in opening:
        return _copa_records(text, source)
    if _WEB_PAGE.match(opening):
        raise DataError(f"{source} is a web page, or XML that isn't COPA's. Download the raw file instead.")
    looks_like_json = re.match(r'\{\s*["}]|\[\s*[\[\]{]', opening)
    could_be_json = re.search(r"\A\[|^\s*\{", opening, re.MULTILINE)  # the name helps where the start is broken
    if looks_like_json or (could_be_json and name.endswith((".json", ".jsonl", ".ndjson"))):
        return json_records(text, source, options, named_lines=name.endswith((".jsonl", ".ndjson")))
    return delimited_records(text, source, options)


def whole_text(text: IO[str], source: str, most: int, advice: str) -> str:
    """All of a file that must be held in memory, which may have `most` bytes."""
    if text.seek(0, io.SEEK_END) > most:
        raise DataError(f"{source} is past the limit of {most:,} bytes for {advice}")
    text.seek(0)
    return text.read()


def _native(value: Any) -> Any:
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, dict):  # pandas holds ARC's choices as a dict of arrays
        return {key: item.tolist() if hasattr(item, "tolist") else item for key, item in value.items()}
    return value.tolist() if hasattr(value, "tolist") else value  # NumPy's arrays and numbers


def memory_records(rows: Iterable[Any]) -> Iterator[Record]:
    """The records of dicts, a `datasets.Dataset` or a DataFrame."""
    if not isinstance(rows, Iterable):
        raise DataError(f"Expected a path, a split's name or rows, and got {quote(rows)}.")
    if hasattr(rows, "iloc") and hasattr(rows, "columns"):  # a DataFrame, whose own iterator gives its columns' names
        rows = rows.to_dict("records")  # type: ignore[attr-defined]
    for number, row in enumerate(rows, 1):
        if isinstance(row, Mapping):
            yield Record(f"row {number}", {str(name): _native(value) for name, value in row.items()})
        else:
            yield Record(f"row {number}", RowError(f"expected a dict with a story and endings, not {quote(row)}."))


# JSON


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
    if isinstance(value, list):
        return Record(place, RowError(f"the row is a list, so its parts have no column names. {CONVERT}"))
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
                yield _record(f"line {number}", JSON.decode(line.rstrip()))
            except (ValueError, RecursionError, RowError) as error:
                yield Record(f"line {number}", _explain(error))


def _document_records(text: str, source: str) -> Iterator[Record]:
    """Lists of rows, or rows one after another. Each is decoded alone, so that it has a line and is soon let go."""
    numbers, line, counted, in_list = count(1), 1, 0, False
    at = _after_space(text, 0)
    while at < len(text) or in_list:
        if text.startswith("]" if in_list else "[", at):
            at, in_list = _after_space(text, at + 1), not in_list
            continue
        line, counted = line + text.count("\n", counted, at), at
        place = f"row {next(numbers)} (line {line})"
        try:
            value, end = JSON.raw_decode(text, at)
            at = _after_space(text, end)
            if in_list and not text.startswith((",", "]"), at):
                raise json.JSONDecodeError("Expected ',' or ']' after a row", text, at)
        except json.JSONDecodeError as error:
            cause = f"{error.msg.removesuffix(' at')} on line {error.lineno}"
            raise DataError(f"{source}, {place}: broken JSON. {cause}.") from None
        except (ValueError, RecursionError, RowError) as error:
            raise DataError(f"{source}, {place}{_explain(error)}") from None
        at = _after_space(text, at + (in_list and text[at] == ","))
        yield _record(place, value)


def _after_space(text: str, at: int) -> int:
    return found.start() if (found := _NOT_SPACE.search(text, at)) else len(text)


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
    """The records of JSON or JSON Lines. With `named_lines`, a broken first line is only a bad row of JSON Lines."""
    text.seek(0)
    first = text.read(CHUNK).lstrip().partition("\n")[0].strip()
    if first.startswith("{") and first.endswith("}") or (named_lines and first != "{" and first[:1] != "["):
        return _unwrapped(_line_records(lines(text, source)), options)
    document = whole_text(
        text, source, limits.JSON_BYTES, "JSON. Save it as JSON Lines, which is read a row at a time."
    )
    return _unwrapped(_document_records(document, source), options)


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


# Parquet and XML


def _check_parquet_size(metadata: Any, source: str) -> None:
    """A few bytes can stand for gigabytes, so the sizes in the footer are checked before any row is unpacked."""
    total = 0
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        columns = [group.column(index) for index in range(group.num_columns)]
        size, values = sum(c.total_uncompressed_size for c in columns), sum(c.num_values for c in columns)
        most = limits.most_unpacked(sum(c.total_compressed_size for c in columns), limits.ROW_GROUP_BYTES)
        texts = sum(c.num_values for c in columns if c.physical_type == "BYTE_ARRAY")
        total += size
        if size > most or total > limits.UNPACKED_BYTES:
            cause = f"{most:,} bytes unpacked, or of {limits.UNPACKED_BYTES:,} for the file"
        elif values > limits.ROW_GROUP_VALUES or texts > limits.COLUMNS * max(group.num_rows, 1):
            cause = f"{limits.ROW_GROUP_VALUES:,} values, or of {limits.COLUMNS:,} texts a row"
        else:
            continue
        raise DataError(f"{source}, row group {number + 1}: it is past the limit of {cause}.")


def _parquet_records(file: IO[bytes], source: str) -> Iterator[Record]:
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(file, buffer_size=CHUNK, pre_buffer=False)
        if len(set(names := table.schema_arrow.names)) < len(names):
            raise DataError(f"{source}: two columns have one name.")
        _check_parquet_size(table.metadata, source)
        rows = (row for batch in table.iter_batches(512, use_threads=False) for row in batch.to_pylist())
        yield from (Record(f"row {number}", row) for number, row in enumerate(rows, 1))
    except DataError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise DataError(f"{source} can't be read as Parquet: {one_line(error)}") from None


def _copa_records(text: IO[str], source: str) -> Iterator[Record]:
    """In COPA's XML, a row is an element's attributes and its children's texts."""
    from defusedxml import DefusedXmlException, ElementTree

    try:
        root = ElementTree.fromstring(whole_text(text, source, limits.XML_BYTES, "XML.").lstrip())
    except DefusedXmlException:
        raise DataError(f"{source} declares XML entities, which are never expanded. Write their text out.") from None
    except ElementTree.ParseError as error:
        raise DataError(f"{source} is broken XML: {one_line(error)}.") from None
    for number, item in enumerate(root, 1):
        cells = [*item.attrib.items(), *((child.tag, "".join(child.itertext())) for child in item)]
        values = dict(cells)
        yield Record(f"item {number}", values if len(values) == len(cells) else RowError("a tag occurs twice."))
