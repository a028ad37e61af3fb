"""Scoring rows in batches of like length, and keeping the outputs of a frozen network."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
from tqdm import tqdm  # tqdm.auto imports asyncio, which an export's first answer would wait for

from ..errors import ModelError, is_out_of_memory

Compute = Callable[[Sequence[Any]], list[np.ndarray]]
Cache = Callable[[Compute, Sequence[Any]], list[np.ndarray]]


def uncached(compute: Compute, inputs: Sequence[Any]) -> list[np.ndarray]:
    return compute(inputs)


Item = TypeVar("Item")

# Tokens in a batch, padding included. On a CPU, larger batches fall out of the cache and are slower.
BATCH_TOKENS = {"cpu": 1536}
DEVICE_BATCH_TOKENS = 16_384


def batch_tokens(device_type: str) -> int:
    return BATCH_TOKENS.get(device_type, DEVICE_BATCH_TOKENS)


def in_batches(
    rows: Sequence[Item],
    shape: Callable[[Item], tuple[int, int]],
    run: Callable[[list[Item]], Iterable[Any]],
    tokens: int,
) -> list[Any]:
    """`run`'s result for each row, in the rows' order. `shape` gives a row's number of sequences and their length."""
    shapes = [shape(row) for row in rows]
    batches: list[list[int]] = []
    for index in sorted(range(len(rows)), key=shapes.__getitem__):
        count, length = shapes[index]
        if batches and shapes[batches[-1][0]][0] == count and (len(batches[-1]) + 1) * count * length <= tokens:
            batches[-1].append(index)
        else:
            batches.append([index])
    results: list[Any] = [None] * len(rows)
    try:
        for batch in tqdm(batches, "Batches", leave=False, delay=20, mininterval=1):  # a bar for a slow model only
            for index, result in zip(batch, run([rows[index] for index in batch]), strict=True):
                results[index] = result
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise ModelError(
            "Out of memory while scoring. Use shorter texts, a smaller model, --precision bf16 or --device cpu."
        ) from error
    return results
