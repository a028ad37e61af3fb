"""Parquet, a batch at a time. A few bytes of it can stand for gigabytes, so sizes are checked before they unfold."""

from collections.abc import Iterator
from typing import IO, Any

import pyarrow
import pyarrow.compute
import pyarrow.parquet

from ...errors import DataError
from .. import limits
from ..problems import Record, one_line
from .decoding import too_long

BATCH_ROWS = 512
BYTES_A_VALUE = 64  # about what a Python object costs
MOST_BYTES_A_BATCH = 8 * limits.ROW_CHARACTERS
MOST_VALUES_A_GROUP = 30_000_000
MOST_BYTES_UNMEASURED = 600_000_000
STREAMING = {"buffer_size": 1 << 20, "pre_buffer": False}


def _depth(kind: pyarrow.DataType) -> int:
    level, depth = [kind], 0
    while level := [parent.field(index).type for parent in level for index in range(parent.num_fields)]:
        depth += 1
    return depth


def _children(array: Any) -> list[Any]:
    if isinstance(array, pyarrow.ExtensionArray):
        return [array.storage]
    if isinstance(array, pyarrow.StructArray):
        return list(array.flatten())
    if isinstance(array, pyarrow.MapArray):
        return [array.values]
    return [array.flatten()] if pyarrow.types.is_nested(array.type) else []


def _leaves(arrays: list[Any]) -> list[Any]:
    return [leaf for array in arrays for leaf in (_leaves(_children(array)) or [array])]


def _is_folded_text(array: Any) -> bool:
    return isinstance(array, pyarrow.DictionaryArray) and not pyarrow.types.is_primitive(array.type.value_type)


def _unfolded_size(array: Any) -> int:
    """The bytes that an array would take as Python objects."""
    own = BYTES_A_VALUE * len(array)
    if children := _children(array):
        return own + sum(map(_unfolded_size, children))
    if _is_folded_text(array):
        lengths = pyarrow.compute.binary_length(array.dictionary).take(array.indices)
        return own + (pyarrow.compute.sum(lengths).as_py() or 0)
    return own + array.nbytes


def _could_swell(folded: Any, group: int) -> bool:
    """Whether a batch could be too large if it repeated the longest text of each column's dictionary throughout."""
    first = next(folded.iter_batches(1, row_groups=[group], use_threads=False), None)
    worst = 0
    for index, leaf in enumerate(_leaves(first.columns) if first else []):
        column = folded.metadata.row_group(group).column(index)
        if any("DICTIONARY" in encoding for encoding in _text_encodings(column)):
            longest = column.total_uncompressed_size
            if _is_folded_text(leaf) and len(leaf.dictionary):
                longest = pyarrow.compute.max(pyarrow.compute.binary_length(leaf.dictionary)).as_py()
            in_lists = folded.schema.column(index).max_repetition_level
            worst += longest * (column.num_values if in_lists else BATCH_ROWS)
    return worst > MOST_BYTES_UNMEASURED


def _batches(file: IO[bytes], plain: Any, delta: bool) -> Iterator[Any]:
    # As dictionaries, repeated texts stay folded until they are measured. Arrow can't read differences that way.
    leaves = [plain.schema.column(index) for index in range(plain.metadata.num_columns)]
    texts = [leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"]
    folded = pyarrow.parquet.ParquetFile(file, read_dictionary=texts, **STREAMING)
    for group in range(plain.num_row_groups):
        reader, rows = plain, 16 if delta else BATCH_ROWS
        if not delta and _could_swell(folded, group):
            # Each batch copies the dictionary so far, so only a fixed number of batches keeps the time linear.
            reader, rows = folded, max(BATCH_ROWS, plain.metadata.row_group(group).num_rows // 32)
        yield from reader.iter_batches(rows, row_groups=[group], use_threads=False)


def _check_metadata(metadata: Any, source: str) -> bool:
    """Refuse what is too large to decode, and say whether any text is stored as differences."""
    total, delta = 0, False
    for index in range(metadata.num_row_groups):
        group = metadata.row_group(index)
        columns = [group.column(column) for column in range(group.num_columns)]
        values = sum(column.num_values for column in columns)
        size = sum(column.total_uncompressed_size for column in columns)
        packed = sum(column.total_compressed_size for column in columns)
        size += sum(column.num_values * (metadata.schema.column(i).length or 0) for i, column in enumerate(columns))
        most = limits.most_unpacked(packed, limits.ROW_GROUP_BYTES)
        total += size + BYTES_A_VALUE * values
        if size > most or values > MOST_VALUES_A_GROUP or total > limits.UNPACKED_BYTES:
            raise DataError(
                f"{source}, row group {index + 1}: it unpacks to {size:,} bytes and {values:,} values. The limits are "
                f"{most:,} bytes and {MOST_VALUES_A_GROUP:,} values for it, and {limits.UNPACKED_BYTES:,} bytes in all."
            )
        delta |= any(encoding.startswith("DELTA_") for column in columns for encoding in _text_encodings(column))
    return delta


def _text_encodings(column: Any) -> tuple[str, ...]:
    return column.encodings if column.physical_type == "BYTE_ARRAY" else ()


def _rows(batch: Any, source: str, first: int) -> Iterator[dict[str, Any]]:
    if sum(map(_unfolded_size, batch.columns)) <= MOST_BYTES_A_BATCH:
        yield from batch.to_pylist()
    elif len(batch) == 1:
        raise too_long(source, f"row {first}")
    else:
        half = len(batch) // 2
        yield from _rows(batch[:half], source, first)
        yield from _rows(batch[half:], source, first + half)


def parquet_records(file: IO[bytes], source: str) -> Iterator[Record]:
    try:
        plain = pyarrow.parquet.ParquetFile(file, **STREAMING)
        names = plain.schema_arrow.names
        if len(set(names)) < len(names):
            raise DataError(f"{source}: two columns have one name.")
        if any(_depth(column.type) >= limits.NESTING for column in plain.schema_arrow):
            raise DataError(f"{source}: more than the limit of {limits.NESTING} levels of nesting.")
        delta = _check_metadata(plain.metadata, source)
        number = total = 0
        for batch in _batches(file, plain, delta):
            total += sum(map(_unfolded_size, batch.columns))
            for row in _rows(batch, source, number + 1):
                number += 1
                yield Record(f"row {number}", row)
            if total > limits.UNPACKED_BYTES:
                raise DataError(f"{source} unpacks to more than the limit of {limits.UNPACKED_BYTES:,} bytes.")
    except DataError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise DataError(f"{source} can't be read as Parquet: {one_line(error)}") from None
