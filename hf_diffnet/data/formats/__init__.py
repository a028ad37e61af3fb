"""Records from a file of any format, or from rows in memory. Each format has a module here."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any
from uuid import UUID

from ...errors import DataError
from ..options import ReadOptions
from ..problems import Record, RowError, quote
from .decoding import head, open_raw, open_text, unpacked
from .delimited import delimited_records
from .json_rows import json_records

OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook. Save it as .xlsx or CSV",
    b"%PDF-": "a PDF document, not data",
    b"\xfd7zXZ": "packed with xz. Unpack it first",
    b"BZh9": "packed with bzip2. Unpack it first",
    b"\x28\xb5\x2f\xfd": "packed with zstd. Unpack it first",
    b"\x1f\x8b": "packed with gzip twice. Unpack it first",
    b"version https://git-lfs": "a Git LFS pointer, not the data. Fetch the data with `git lfs pull`",
}
_WEB_PAGE = re.compile(r"<(!doctype|html|head|body|meta|script|table|div|\?xml|!--)", re.IGNORECASE)


def file_records(path: Path, options: ReadOptions) -> Iterator[Record]:
    with open_raw(path) as raw:
        yield from opened_records(raw, path, options)


def opened_records(raw: IO[bytes], path: Path, options: ReadOptions, taken: bytes = b"") -> Iterator[Record]:
    """The content decides the format, since files are often misnamed. The name only helps with a broken start."""
    source = str(path)
    with unpacked(raw, path, taken) as file:
        start = head(file)
        for magic, what in OTHER_FORMATS.items():
            if start.startswith(magic):
                raise DataError(f"{source} is {what}.")
        if start.startswith(b"PAR1"):
            from .parquet import parquet_records

            yield from parquet_records(file, source)
            return
        if start.startswith(b"PK\x03\x04"):
            from .workbook import workbook_records

            yield from workbook_records(file, source, options)
            return
        with open_text(file, source) as text:
            opening = text.read(4096).lstrip()
            if opening.startswith("<") and "<copa-corpus" in opening:
                from .copa import copa_records

                yield from copa_records(text, source)
                return
            if _WEB_PAGE.match(opening):
                raise DataError(f"{source} is a web page, or XML that isn't COPA's. Download the raw file instead.")
            name = path.name.lower().removesuffix(".gz")
            named_lines = name.endswith((".jsonl", ".ndjson"))
            looks_like_json = re.match(r'\{\s*["}]|\[\s*[\[\]{]', opening)
            could_be_json = re.search(r"\A\[|^\s*\{", opening, re.MULTILINE)
            if looks_like_json or (could_be_json and (named_lines or name.endswith(".json"))):
                yield from json_records(text, source, options, named_lines=named_lines)
            else:
                yield from delimited_records(text, source, options)


def _native(value: Any) -> Any:
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, dict):  # pandas holds ARC's choices as a dict of arrays
        return {key: item.tolist() if hasattr(item, "tolist") else item for key, item in value.items()}
    return value.tolist() if hasattr(value, "tolist") else value  # NumPy's arrays and numbers


def memory_records(rows: Iterable[Any]) -> Iterator[Record]:
    if not isinstance(rows, Iterable):
        raise DataError(f"Expected a path, a split's name or rows, and got {quote(rows)}.")
    if hasattr(rows, "iloc") and hasattr(rows, "columns"):  # a DataFrame, whose own iterator gives its columns' names
        rows = rows.to_dict("records")  # type: ignore[attr-defined]
    for number, row in enumerate(rows, 1):
        if isinstance(row, Mapping):
            yield Record(f"row {number}", {str(name): _native(value) for name, value in row.items()})
        else:
            yield Record(f"row {number}", RowError(f"expected a dict with a story and endings, not {quote(row)}."))
