"""A file's bytes, unpacked and seekable, and its text in whichever encoding it has."""

import codecs
import gzip
import io
import os
import re
import stat
import sys
import tempfile
import warnings
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

from ...errors import DataError
from .. import limits
from ..problems import one_line

CHUNK = 1 << 20
STDIN = Path("standard input")  # known by its identity, so that no file's name can be taken for it
BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def is_pipe(path: Path) -> bool:
    return path is STDIN or (os.path.exists(path) and stat.S_ISFIFO(path.stat().st_mode))


def head(file: IO[bytes], size: int = 4096) -> bytes:
    file.seek(0)
    start = file.read(size)
    file.seek(0)
    return start


def _copy(source: Any, target: IO[bytes], most: int, complaint: str) -> IO[bytes]:
    while chunk := source.read(CHUNK):
        if target.tell() + len(chunk) > most:
            raise DataError(complaint)
        target.write(chunk)
    target.flush()
    return target


def open_raw(path: Path) -> AbstractContextManager[IO[bytes]]:
    if path is STDIN:
        if sys.stdin is None:
            raise DataError("Standard input is closed.")
        return nullcontext(sys.stdin.buffer)
    if not os.path.exists(path):
        raise DataError(f"{path}: no such file.")
    if path.is_dir():
        raise DataError(f"{path} is a folder. Name a file in it, or pass it as --data-dir with a split like v1.0:val.")
    if not path.is_file() and not is_pipe(path):
        raise DataError(f"{path} is neither a file nor a pipe.")
    try:
        return open(path, "rb")
    except OSError as error:
        raise DataError(f"{path} can't be opened: {error.strerror}.") from None


@contextmanager
def unpacked(file: IO[bytes], path: Path, taken: bytes = b"") -> Iterator[IO[bytes]]:
    """Pipes and gzip go through a temporary file, because every format is read more than once.

    `taken` is what has been read from a pipe already.
    """
    with ExitStack() as stack:
        if is_pipe(path):
            complaint = f"{path} gives more than the limit of {limits.UNPACKED_BYTES:,} bytes for a pipe."
            copy = stack.enter_context(tempfile.TemporaryFile())
            copy.write(taken)
            file = _copy(file, copy, limits.UNPACKED_BYTES, complaint)
        if head(file, 2) == b"\x1f\x8b":
            most = limits.most_unpacked(os.fstat(file.fileno()).st_size)
            complaint = f"{path} unpacks to more than its limit of {most:,} bytes. If you trust it, unpack it first."
            try:
                copy = stack.enter_context(tempfile.TemporaryFile())
                file = _copy(gzip.GzipFile(fileobj=file, mode="rb"), copy, most, complaint)
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                raise DataError(f"{path} is a damaged gzip file: {one_line(error)}") from None
        yield file


def _first_bad_line(file: IO[bytes], encoding: str) -> int | None:
    file.seek(0)
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    try:
        while chunk := file.read(CHUNK):
            line += decoder.decode(chunk).count("\n")
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        return line + error.object[: error.start].count(b"\n")
    return None


def _could_be_western(file: IO[bytes]) -> bool:
    """Any bytes nearly decode as Windows-1252. UTF-8 sequences, or whole words above ASCII, show that they aren't."""
    file.seek(0)
    foreign = re.compile(rb"[\xc2\xc3][\xa0-\xbf]|\xe2\x80[\x80-\xbf]|\xf0\x9f|[\x80-\x9f\xa1-\xff]{5}")
    return not any(foreign.search(chunk) for chunk in iter(lambda: file.read(CHUNK), b""))


def _encoding(file: IO[bytes], source: str) -> str:
    start = head(file)
    declared = next((name for mark, name in BYTE_ORDER_MARKS if start.startswith(mark)), None)
    if declared is None and len(start) > 3 and 0 in start[:2] and 0 in start[2:4] and start.count(0) < 0.6 * len(start):
        declared = "utf-16-be" if start[0] == 0 else "utf-16-le"
    if declared is None and b"\0" in start[:32]:
        raise DataError(f"{source} isn't text, Parquet or an Excel workbook.")
    encoding = declared or "utf-8"
    line = _first_bad_line(file, encoding)
    if line is None:
        return encoding
    if declared is None and _could_be_western(file) and _first_bad_line(file, "cp1252") is None:
        warnings.warn(f"{source} isn't UTF-8 (see line {line}), so it was read as Windows-1252.", stacklevel=1)
        return "cp1252"
    expected = encoding.removesuffix("-sig").upper() if declared else "UTF-8, and the file isn't Windows-1252 either"
    raise DataError(f"{source}, line {line}: the text isn't {expected}. Save it again as UTF-8.")


def open_text(file: IO[bytes], source: str) -> IO[str]:
    """The file as text in which every line ends in a line feed."""
    encoding = _encoding(file, source)
    file.seek(0)
    return io.TextIOWrapper(file, encoding=encoding, newline=None)


def too_long(source: str, place: str) -> DataError:
    return DataError(
        f"{source}, {place}: the row is longer than the limit of {limits.ROW_CHARACTERS:,} characters "
        f"({limits.FIELD_CHARACTERS:,} a field)."
    )


def lines(text: IO[str], source: str) -> Iterator[str]:
    """The lines from the file's start, none of them past the limit."""
    text.seek(0)
    yield from within_limits(iter(lambda: text.readline(limits.ROW_CHARACTERS + 1), ""), source)


def within_limits(all_lines: Iterable[str], source: str) -> Iterator[str]:
    last_filled = 0
    for number, line in enumerate(all_lines, 1):
        if len(line) > limits.ROW_CHARACTERS:
            raise too_long(source, f"line {number}")
        if not line.isspace():
            last_filled = number
        elif number - last_filled > limits.EMPTY_LINES:
            raise DataError(f"{source}, line {last_filled + 1}: past the limit of {limits.EMPTY_LINES:,} empty lines.")
        yield line.lstrip("\ufeff")  # files that were joined keep their byte-order marks
