"""Files of plain prose: text or Markdown, or JSON Lines with a `text` in each row."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..errors import DataError
from ..files import StrPath
from . import limits
from .decoding import STDIN, as_path, head, open_raw, open_text, unpacked, unpacked_name
from .formats import OTHER_FORMATS, file_records
from .options import ReadOptions

logger = logging.getLogger(__name__)

_ROWS = (".jsonl", ".ndjson", ".json", ".parquet")
_SUFFIXES = (".txt", ".md", ".markdown", *_ROWS)
_DOCUMENTS = (b"PK\x03\x04", b"{\\rtf", b"%PDF-", b"\xd0\xcf\x11\xe0", b"<!doctype html", b"<!DOCTYPE html", b"<html")


def read_text(name: StrPath, most: int = limits.PROSE_CHARACTERS) -> str:
    """One file's text, of up to `most` characters. `-` is standard input."""
    path = as_path(name)
    if path is not STDIN and path.is_dir():
        raise DataError(f"{path} is a folder. Name the files in it.")
    with open_raw(path) as raw, unpacked(raw, path) as file:
        if head(file).startswith((*_DOCUMENTS, *OTHER_FORMATS)):
            raise DataError(f"{path} is a document or an archive, not plain text. Save it as .txt or Markdown.")
        text = open_text(file, str(path)).read(most + 1)
    if len(text) > most:
        raise DataError(f"{path} is longer than the limit of {most:,} characters. Split it.")
    return text


def _has_suffix(path: Path, suffixes: tuple[str, ...]) -> bool:
    return unpacked_name(path.name).lower().endswith(suffixes)


def prose_files(names: Sequence[StrPath]) -> list[Path]:
    """The files that are named, and the prose in the folders that are."""
    files = []
    for path in (Path(name).expanduser() for name in names):
        if not path.is_dir():
            files.append(path)
            continue
        found = [
            file for file in sorted(path.rglob("*")) if file.is_file() and "/." not in f"/{file.relative_to(path)}"
        ]
        if not (prose := [file for file in found if _has_suffix(file, _SUFFIXES)]):
            raise DataError(f"{path} holds no file of prose: {', '.join(_SUFFIXES)}.")
        if others := [file.name for file in found if not _has_suffix(file, _SUFFIXES)]:
            logger.warning(f"{path}: left out {len(others):,} that aren't text files, such as {others[0]}.")
        files += prose
    return files


def _texts(path: Path) -> Iterator[str]:
    if not _has_suffix(path, _ROWS):
        yield read_text(path)
        return
    for place, values in file_records(path, ReadOptions()):
        if not isinstance(values, dict) or not isinstance(values.get("text"), str):
            raise DataError(f"{path}, {place}: {'the row has no `text`.' if isinstance(values, dict) else values}")
        yield values["text"]


def load_prose(names: Sequence[StrPath]) -> list[str]:
    """Each file's text, or each row's."""
    texts, size = [], 0
    for path in prose_files(names):
        for text in _texts(path):
            if (size := size + len(text)) > limits.PROSE_CHARACTERS:
                raise DataError(f"{path}: the prose passes the limit of {limits.PROSE_CHARACTERS:,} characters in all.")
            texts.append(text)
    return texts
