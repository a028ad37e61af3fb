"""Padding ragged rows into tensors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

SMALLEST_FIXED_LENGTH = 32


def _fixed_length(length: int, max_length: int) -> int:
    rounded = max(SMALLEST_FIXED_LENGTH, 1 << (length - 1).bit_length())
    return min(rounded, max_length) if length <= max_length else rounded


def _pad(name: str, values: Sequence[Any], filler: int, max_length: int | None) -> np.ndarray:
    for_each_ending = not np.isscalar(values[0][0])
    pieces = [[np.asarray(piece) for piece in (value if for_each_ending else [value])] for value in values]
    length = max(len(piece) for row in pieces for piece in row)
    is_float = name == "frozen_features"
    if max_length is not None and not is_float:
        length = _fixed_length(length, max_length)
    shape = (len(pieces), max(map(len, pieces)), length, *pieces[0][0].shape[1:])
    padded = np.full(shape, filler, dtype=np.float32 if is_float else np.int64)
    for row, row_pieces in enumerate(pieces):
        for ending, piece in enumerate(row_pieces):
            padded[row, ending, : len(piece)] = piece
    return padded if for_each_ending else padded[:, 0]


def pad_arrays(rows: Sequence[Mapping[str, Any]], pad_id: int, fixed_up_to: int | None = None) -> dict[str, np.ndarray]:
    """Pad tokens and endings alike. With `fixed_up_to`, lengths are rounded up to a power of two, or to that length."""
    return {
        name: _pad(name, [row[name] for row in rows], pad_id if name == "input_ids" else 0, fixed_up_to)
        for name in rows[0]
    }


def pad_rows(rows: Sequence[Mapping[str, Any]], pad_id: int, fixed_up_to: int | None = None) -> dict[str, Any]:
    """`pad_arrays`, as tensors."""
    import torch  # an exported model does without it

    return {name: torch.from_numpy(array) for name, array in pad_arrays(rows, pad_id, fixed_up_to).items()}
