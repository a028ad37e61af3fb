"""Answers that stand in a file of their own, one a line, as PIQA's and Social IQa's do."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..errors import DataError
from .formats.decoding import lines, open_bytes, open_text
from .layouts import LABELS_BESIDE
from .parsing import is_blank
from .problems import Record, RowError


def labels_beside(path: Path) -> Path | None:
    """`dev-labels.lst`, if it lies beside `dev.jsonl` or `dev.jsonl.gz`."""
    beside = path.parent / (Path(path.name.removesuffix(".gz")).stem + LABELS_BESIDE)
    return beside if os.path.isfile(beside) else None


def _answers(path: Path) -> Iterator[str]:
    with open_bytes(path) as file, open_text(file, str(path)) as text:
        yield from filter(None, map(str.strip, lines(text, str(path))))


def with_labels(records: Iterable[Record], source: str, path: Path, column: str) -> Iterator[Record]:
    """The records, each with its answer in `column`."""
    answers = _answers(path)
    rows = found = 0
    for place, values in records:
        if not isinstance(values, RowError) and all(map(is_blank, values.values())):
            continue
        answer = next(answers, None)
        rows, found = rows + 1, found + (answer is not None)
        if answer is not None:
            yield Record(place, values if isinstance(values, RowError) else {**values, column: answer})
    found += sum(1 for _ in answers)
    if found != rows:
        raise DataError(f"{path} has {found:,} answers, but {source} has {rows:,} rows. Each row needs one line.")
