"""Scoring rows in batches of like length."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from tqdm.auto import tqdm

Row = TypeVar("Row")

# Tokens in a batch, padding included. On a CPU, larger batches fall out of the cache and are slower.
BATCH_TOKENS = {"cpu": 1536}
DEVICE_BATCH_TOKENS = 16_384


def batch_tokens(device_type: str) -> int:
    return BATCH_TOKENS.get(device_type, DEVICE_BATCH_TOKENS)


def in_batches(
    rows: Sequence[Row], shape: Callable[[Row], tuple[int, int]], run: Callable[[list[Row]], Iterable[Any]], tokens: int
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
    for batch in tqdm(batches, desc="Batches", leave=False, delay=20, mininterval=1):  # shown for a slow model only
        for index, result in zip(batch, run([rows[index] for index in batch]), strict=True):
            results[index] = result
    return results
