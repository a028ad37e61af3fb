"""The one call that every command knows, and the batching and caching that its systems share."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, TypeVar

import numpy as np
from scipy.special import softmax
from tqdm.auto import tqdm

from ..data.examples import Example
from ..data.sources import Data, one_or_more, stream_rows
from ..statistics import winners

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
    for batch in tqdm(batches, desc="Batches", leave=False, delay=20, mininterval=1):  # shown for a slow model only
        for index, result in zip(batch, run([rows[index] for index in batch]), strict=True):
            results[index] = result
    return results


# Rows scored at a time: enough to group them by length, few enough that memory stays flat.
CHUNK_ROWS = 512

Rows = Data | Mapping[str, Any]


class WithCuts(list[Item]):
    """A result for each row, and how many of the rows had to be `cut`, because they were too long."""

    def __init__(self, results: Iterable[Item] = (), cut: int = 0) -> None:
        super().__init__(results)
        self.cut = cut


def cuts_in(results: Sequence[Any]) -> int:
    return getattr(results, "cut", 0)


def warn_of_cuts(cut: int, rows: int) -> None:
    if cut:
        from ..modeling.processing_diffnet import cut_message

        warnings.warn(cut_message(cut, rows), stacklevel=3)


class System(ABC):
    """Anything that gives each ending of a story a probability. A subclass writes `logits`, and gets the rest.

    `score`, `predict` and `stream` take DATA, a DataFrame, a Dataset, any iterable of rows, or one row.
    They read it as a file is read, a chunk at a time, and raise `DataError` for a bad row. A story may be empty.
    """

    #: Hashes of the stories and ids that it was trained on, as `data.overlap.row_keys` makes them.
    trained_on: frozenset[str] = frozenset()
    #: How many rows `score`, `predict` and `stream` have had to cut so far, because they were too long.
    rows_cut: int = 0
    #: Where the outputs of `frozen_model` are kept between runs, if anywhere.
    cache: Cache = staticmethod(uncached)

    def frozen_model(self) -> Any:
        """The network whose outputs depend on no label and no seed, or None."""
        return None

    @abstractmethod
    def logits(self, examples: Sequence[Example]) -> Sequence[Sequence[float] | np.ndarray]:
        """For each example, one number an ending, whose softmax is its probability. A story may be empty.

        A system that cuts long rows says how many, by returning `WithCuts`.
        """

    def _chunks(self, examples: Rows) -> Iterator[tuple[list[Example], WithCuts[np.ndarray]]]:
        rows, seen, cut = stream_rows(one_or_more(examples), None, "scoring"), 0, 0
        while chunk := list(islice(rows, CHUNK_ROWS)):
            before = self.rows_cut  # a subclass may add to it
            found = self.logits(chunk)
            self.rows_cut += cuts_in(found)
            logits = WithCuts((np.asarray(row, dtype=np.float64) for row in found), self.rows_cut - before)
            yield chunk, logits
            seen, cut = seen + len(chunk), cut + logits.cut
        warn_of_cuts(cut, seen)

    def stream(self, examples: Rows) -> Iterator[tuple[Example, list[float]]]:
        """Each example with its probabilities, in order, holding only a chunk in memory."""
        for chunk, logits in self._chunks(examples):
            yield from zip(chunk, (softmax(row).tolist() for row in logits), strict=True)

    def score(self, examples: Rows) -> WithCuts[list[float]]:
        """A list that holds, for each example, the probability of each of its endings."""
        scores: WithCuts[list[float]] = WithCuts()
        for chunk, logits in self._chunks(examples):
            scores += (softmax(row).tolist() for _, row in zip(chunk, logits, strict=True))
            scores.cut += logits.cut
        return scores

    def predict(self, examples: Rows) -> Iterator[dict[str, Any]]:
        """For each example its `id`, `label`, `ending`, `scores` and `tie`. A tie goes to the lowest index."""
        for example, scores in self.stream(examples):
            best = winners(scores)
            yield {
                "id": example["id"],
                "label": best[0],
                "ending": example["endings"][best[0]],
                "scores": scores,
                "tie": len(best) > 1,
            }
