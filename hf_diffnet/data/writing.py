"""Examples and predictions, written a row at a time and never left half done."""

import csv
import io
import json
import tempfile
import zipfile
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from ..errors import DataError
from ..files import StrPath, atomic_path
from .problems import one_line, quote
from .tables import Restored, defuse

Rows = Iterable[Mapping[str, Any]]
ROW_GROUP = 10_000
SUFFIXES = (".jsonl", ".json", ".csv", ".tsv", ".parquet")


def filled_in(rows: Rows) -> list[dict[str, Any]]:
    """The rows, each with every column that any of them has."""
    blank = dict.fromkeys(column for row in rows for column in row)
    return [{**blank, **row} for row in rows]


def _write_text(path: Path, rows: Rows, suffix: str, as_given: bool) -> None:
    spelt = partial(json.dumps, ensure_ascii=False, allow_nan=as_given, default=str)

    def cell(value: Any) -> str:
        if isinstance(value, str):
            return value if as_given and not isinstance(value, Restored) else defuse(value)
        is_plain = as_given and not isinstance(value, list | tuple | dict)
        return "" if value is None else str(value) if is_plain else spelt(value)

    def write_cells(values: Iterable[Any]) -> None:
        cells, separator = list(map(cell, values)), "," if suffix == ".csv" else "\t"
        quoting: Any = csv.QUOTE_ALL if any("\r" in text for text in cells) else csv.QUOTE_MINIMAL
        csv.writer(file, delimiter=separator, lineterminator="\n", quoting=quoting).writerow(cells)

    with open(path, "w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        if suffix == ".jsonl":
            file.writelines(spelt(row) + "\n" for row in rows)
        elif suffix == ".json":
            file.write("[")
            file.writelines((",\n" if at else "\n") + spelt(row) for at, row in enumerate(rows))
            file.write("\n]\n")
        else:
            for at, row in enumerate(rows):
                # Columns that are only numbered came from a file with no header.
                if not at and (header := list(row)) != [str(number) for number in range(1, len(row) + 1)]:
                    write_cells(header)
                write_cells(row[column] for column in header)


def _write_parquet(path: Path, rows: Rows) -> None:
    import pyarrow
    import pyarrow.parquet

    remaining, schema, groups = map(dict, rows), pyarrow.schema([]), 0
    try:
        # A column may be null in any number of rows, so the groups wait on disk until all have shown their types.
        with tempfile.TemporaryFile() as waiting:
            while table := pyarrow.Table.from_pylist(list(islice(remaining, ROW_GROUP))):
                schema, groups = pyarrow.unify_schemas([schema, table.schema], promote_options="permissive"), groups + 1
                with pyarrow.ipc.new_stream(waiting, table.schema) as stream:
                    stream.write_table(table)
            waiting.seek(0)
            with open(path, "wb") as file, pyarrow.parquet.ParquetWriter(file, schema) as writer:
                for _ in range(groups):
                    group = pyarrow.ipc.open_stream(waiting).read_all().to_pylist()  # `cast` breaks lists of nulls
                    writer.write_table(pyarrow.Table.from_pylist(group, schema))
    except (pyarrow.ArrowInvalid, pyarrow.ArrowTypeError, pyarrow.ArrowNotImplementedError, OverflowError) as error:
        raise DataError(f"Parquet needs one type for each column, and JSON Lines doesn't: {one_line(error)}") from error


def check_output_format(path: StrPath) -> None:
    """Stop before the work starts if `write_rows` would refuse this name."""
    if Path(path).is_dir():
        raise DataError(f"{path} is a folder. Name a file to write.")
    if Path(path).suffix.lower() not in SUFFIXES:
        raise DataError(f"{path}: the name's end chooses the format, and must be one of {', '.join(SUFFIXES)}.")


def write_rows(path: StrPath, rows: Rows, *, as_given: bool = False) -> None:
    """Write rows that have the same columns, in the format of the path's suffix. In CSV, a list is one cell of JSON.

    `as_given` is for a list of a user's own rows, whose columns may differ. No value is then escaped for spreadsheets,
    and a row of JSON gains no key.
    """
    check_output_format(path)
    suffix = Path(path).suffix.lower()
    rows = filled_in(rows) if as_given and not suffix.startswith(".json") else rows
    with atomic_path(path) as temporary:
        if suffix == ".parquet":
            _write_parquet(temporary, rows)
        else:
            _write_text(temporary, rows, suffix, as_given)


def write_submission(path: StrPath, predictions: Rows) -> None:
    """Write the zip that the leaderboard of Story Cloze v1.5 takes."""
    with (
        atomic_path(path) as temporary,
        zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED) as archive,
        io.TextIOWrapper(archive.open("answer.txt", "w"), encoding="utf-8", newline="") as file,
    ):
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["InputStoryid", "AnswerRightEnding"])
        for row in predictions:
            if len(row["scores"]) != 2 or row["label"] not in (0, 1):
                raise DataError(
                    f"A submission chooses one of two endings, but the row with id {quote(row['id'])} "
                    f"has {len(row['scores'])} endings and the label {row['label']}."
                )
            writer.writerow([defuse(str(row["id"])), row["label"] + 1])
