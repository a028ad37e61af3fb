"""Examples and predictions, written a row at a time and never left half done."""

import csv
import io
import json
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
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


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def _write_json_lines(path: Path, rows: Rows) -> None:
    with open(path, "w", encoding="utf-8", newline="\n") as file:
        file.writelines(_json(dict(row)) + "\n" for row in rows)


def _write_json(path: Path, rows: Rows) -> None:
    with open(path, "w", encoding="utf-8", newline="\n") as file:
        file.write("[")
        file.writelines((",\n" if index else "\n") + _json(dict(row)) for index, row in enumerate(rows))
        file.write("\n]\n")


def _same_columns(rows: Rows) -> Iterator[Mapping[str, Any]]:
    columns = None
    for number, row in enumerate(rows, 1):
        columns = set(row) if columns is None else columns
        if set(row) != columns:
            raise DataError(f"Row {number} has the columns {sorted(row)}, but the first row has {sorted(columns)}.")
        yield row


def filled_in(rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """The rows, each with every column that any of them has."""
    blank = dict.fromkeys(column for row in rows for column in row)
    return [{**blank, **row} for row in rows]


def _cell(value: Any) -> str:
    return defuse(value) if isinstance(value, str) else "" if value is None else _json(value)


def _write_delimited(path: Path, rows: Rows, separator: str) -> None:
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer, columns = csv.writer(file, delimiter=separator), None
        for row in _same_columns(rows):
            if columns is None:
                columns = list(row)
                writer.writerow(map(defuse, columns))
            writer.writerow(_cell(row[column]) for column in columns)


def _write_parquet(path: Path, rows: Rows) -> None:
    import pyarrow
    import pyarrow.parquet

    remaining, schema, groups = map(dict, _same_columns(rows)), pyarrow.schema([]), 0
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


_WRITERS: dict[str, Callable[[Path, Rows], None]] = {
    ".jsonl": _write_json_lines,
    ".json": _write_json,
    ".csv": partial(_write_delimited, separator=","),
    ".tsv": partial(_write_delimited, separator="\t"),
    ".parquet": _write_parquet,
}


def check_output_format(path: StrPath) -> None:
    """Stop before the work starts if `write_rows` would refuse this name."""
    if Path(path).is_dir():
        raise DataError(f"{path} is a folder. Name a file to write.")
    if Path(path).suffix.lower() not in _WRITERS:
        raise DataError(f"{path}: the name's end chooses the format, and must be one of {', '.join(_WRITERS)}.")


def write_rows(path: StrPath, rows: Rows) -> None:
    """Write rows in the format of the path's suffix. In CSV and TSV, a list is one cell of JSON."""
    check_output_format(path)
    with atomic_path(path) as temporary:
        _WRITERS[Path(path).suffix.lower()](temporary, rows)


def write_as_given(path: StrPath, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write a user's own rows. Unlike `write_rows`, it changes no value, and adds no key to a row of JSON."""
    suffix, table = Path(path).suffix.lower(), filled_in(rows)
    if suffix not in (".json", ".jsonl", ".csv", ".tsv"):
        return write_rows(path, table)
    spelt = partial(json.dumps, ensure_ascii=False, default=str)

    def cell(value: Any) -> str:
        if isinstance(value, list | tuple | dict):
            return spelt(value)
        return defuse(value) if isinstance(value, Restored) else "" if value is None else str(value)

    with (
        atomic_path(path) as temporary,
        open(temporary, "w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        if suffix == ".json":
            file.write("[\n" + ",\n".join(map(spelt, rows)) + "\n]\n")
        elif suffix == ".jsonl":
            file.writelines(spelt(row) + "\n" for row in rows)
        elif table:
            header = list(table[0])
            had_header = header != [str(number) for number in range(1, len(header) + 1)]
            for cells in [header] * had_header + [list(map(cell, row.values())) for row in table]:
                quoting: Any = csv.QUOTE_ALL if any("\r" in text for text in cells) else csv.QUOTE_MINIMAL
                separator = "," if suffix == ".csv" else "\t"
                csv.writer(file, delimiter=separator, lineterminator="\n", quoting=quoting).writerow(cells)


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
