"""Answers that stand in a file of their own, one a line, as PIQA's and Social IQa's do."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from ..errors import DataError
from .cells import is_blank
from .formats.decoding import lines, open_raw, open_text, unpacked
from .layouts import LABELS_BESIDE, find_layout
from .options import ReadOptions
from .problems import Record, RowError


def labels_beside(path: Path) -> Path | None:
    """`dev-labels.lst`, if it lies beside `dev.jsonl` or `dev.jsonl.gz`."""
    beside = path.parent / (Path(path.name.removesuffix(".gz")).stem + LABELS_BESIDE)
    return beside if os.path.isfile(beside) else None


def _answers(path: Path) -> Iterator[str]:
    with open_raw(path) as raw, unpacked(raw, path) as file, open_text(file, str(path)) as text:
        yield from filter(None, map(str.strip, lines(text, str(path))))


def _lacks_answers(record: Record, options: ReadOptions) -> bool:
    with suppress(RowError):  # the parser reports it
        if not isinstance(record.values, RowError):
            layout = find_layout(list(record.values), options)
            return not (layout.label or layout.right)
    return False


def with_labels(
    records: Iterator[Record], source: str, options: ReadOptions, path: Path, column: str
) -> Iterator[Record]:
    """The records, each with its answer in `column`. A file that was only found beside them yields to their own."""
    first = list(islice(records, 1))
    records = chain(first, records)
    if column == LABELS_BESIDE and not any(_lacks_answers(record, options) for record in first):
        yield from records
        return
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
