"""From a path or a pipe to its unpacked bytes, its text and its lines."""

import codecs
import io
import json
import lzma
import os
import re
import sys
import tempfile
import warnings
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

from ..errors import DataError
from ..files import StrPath
from . import limits
from .problems import one_line

CHUNK = 1 << 20
STDIN = Path("standard input")  # known by its identity, so that no file's name can be taken for it
_PACKINGS = {b"\x1f\x8b": "gzip", b"BZh9": "bz2", b"\xfd7zXZ": "xz"}
# Nearly any bytes decode as Windows-1252. UTF-8's usual sequences, or a whole word above ASCII, show that they aren't.
_NOT_WESTERN = re.compile(rb"[\xc2\xc3][\xa0-\xbf]|\xe2\x80[\x80-\xbf]|\xf0\x9f|[\x80-\x9f\xa1-\xff]{5}")


def as_path(name: StrPath) -> Path:
    """The path that a user means, where `-` is `STDIN`."""
    return STDIN if name == "-" else Path(os.path.expanduser(name))


def is_pipe(path: Path) -> bool:
    """Whether the path can be read only once."""
    return path is STDIN or (os.path.exists(path) and path.is_fifo())


def unpacked_name(name: str) -> str:
    """A file's name without `.gz`, `.bz2` or `.xz`."""
    return re.sub(r"(?i)\.(gz|bz2|xz)$", "", name)


def head(file: IO[bytes]) -> bytes:
    """The file's first bytes. It is left at its start."""
    file.seek(0)
    start = file.read(4096)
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
    """Open a file or a pipe as it is, or say why that can't be done."""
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
    """The content as a seekable file, which is a temporary one for a pipe or a packed file.

    `taken` is what has been read from a pipe already.
    """
    with ExitStack() as stack:
        if is_pipe(path):
            complaint = f"{path} gives more than the limit of {limits.UNPACKED_BYTES:,} bytes for a pipe."
            copy = stack.enter_context(tempfile.TemporaryFile())
            copy.write(taken)
            file = _copy(file, copy, limits.UNPACKED_BYTES, complaint)
        if packing := next((name for mark, name in _PACKINGS.items() if head(file).startswith(mark)), None):
            from fsspec.compression import compr  # `fsspec.open` would take a name like rows[1].csv for a pattern

            most = limits.most_unpacked(os.fstat(file.fileno()).st_size)
            complaint = f"{path} unpacks to more than its limit of {most:,} bytes. If you trust it, unpack it first."
            copy = stack.enter_context(tempfile.TemporaryFile())
            try:
                file = _copy(compr[packing](file, mode="rb"), copy, most, complaint)
            except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
                if getattr(error, "errno", None):  # the disk's fault, and not the file's
                    raise
                raise DataError(f"{path} is a damaged {packing} file: {one_line(error)}") from None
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


def open_text(file: IO[bytes], source: str) -> IO[str]:
    """The file as text in which every line ends in a line feed. It must be Unicode or Windows-1252."""
    # A statistical detector won't do: it takes short UTF-8 for Windows-1252, and French for a Central European page.
    encoding: str = json.detect_encoding(head(file))
    if "\0" in head(file).decode(encoding, "ignore")[:32]:
        raise DataError(f"{source} isn't text, Parquet or an Excel workbook.")
    if line := _first_bad_line(file, encoding):
        file.seek(0)
        is_foreign = any(map(_NOT_WESTERN.search, iter(lambda: file.read(CHUNK), b"")))
        if encoding != "utf-8" or is_foreign or _first_bad_line(file, "cp1252"):
            expected = encoding.removesuffix("-sig").upper()
            raise DataError(f"{source}, line {line}: the text isn't {expected}. Save it again as UTF-8.")
        warnings.warn(f"{source} isn't UTF-8 (see line {line}), so it was read as Windows-1252.", stacklevel=1)
        encoding = "cp1252"
    file.seek(0)
    return io.TextIOWrapper(file, encoding=encoding, newline=None)


def too_long(source: str, place: str) -> DataError:
    """The error for a row that is past the limit."""
    return DataError(
        f"{source}, {place}: the row is longer than the limit of {limits.ROW_CHARACTERS:,} characters "
        f"({limits.FIELD_CHARACTERS:,} a field)."
    )


def lines(text: IO[str], source: str) -> Iterator[str]:
    """The lines from the file's start, none of them past the limit."""
    text.seek(0)
    yield from within_limits(iter(lambda: text.readline(limits.ROW_CHARACTERS + 1), ""), source)


def within_limits(all_lines: Iterable[str], source: str) -> Iterator[str]:
    """The same lines, until one is too long or too many are empty."""
    last_filled = 0
    for number, line in enumerate(all_lines, 1):
        if len(line) > limits.ROW_CHARACTERS:
            raise too_long(source, f"line {number}")
        if not line.isspace():
            last_filled = number
        elif number - last_filled > limits.EMPTY_LINES:
            raise DataError(f"{source}, line {last_filled + 1}: past the limit of {limits.EMPTY_LINES:,} empty lines.")
        yield line.lstrip("\ufeff")  # files that were joined keep their byte-order marks
