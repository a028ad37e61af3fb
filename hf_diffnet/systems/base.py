"""The one call that every command knows, and the batching and caching that its systems share."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, TypedDict, TypeVar

import numpy as np
from tqdm import tqdm  # tqdm.auto imports asyncio, which an export's first answer would wait for

from ..data.examples import Example
from ..data.sources import Data, one_or_more, stream_rows
from ..errors import DiffNetError
from ..modeling.rows_diffnet import cut_message
from ..statistics import softmax, winners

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
    mapper: Callable[..., Iterator[Iterable[Any]]] = map,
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
    found = mapper(run, [[rows[index] for index in batch] for batch in batches])
    shown = tqdm(found, "Batches", len(batches), leave=False, delay=20, mininterval=1)  # for a slow model only
    for batch, outputs in zip(batches, shown, strict=True):
        for index, result in zip(batch, outputs, strict=True):
            results[index] = result
    return results


# Rows scored at a time: enough to group them by length, few enough that memory stays flat.
CHUNK_ROWS = 512
MIN_FIT = 0.5

Rows = Data | Mapping[str, Any]


class Ranked(TypedDict):
    index: int
    ending: str
    fit: float | None


class WithCuts(list[Item]):
    """A result for each row, and how many of the rows had to be `cut`, because they were too long."""

    def __init__(self, results: Iterable[Item] = (), cut: int = 0) -> None:
        super().__init__(results)
        self.cut = cut


def cuts_in(results: Sequence[Any]) -> int:
    return getattr(results, "cut", 0)


def warn_of_cuts(cut: int, rows: int) -> None:
    if cut:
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
    #: For a system that judges each ending alone: the slope and intercept from an ending's logit to its fit's log-odds.
    fit_line: Sequence[float] | None = None
    #: True if it only repeats stored answers. It then needs all the rows at once, and takes no changed ones.
    stored: bool = False
    #: For a language model: how an ending's log-likelihood becomes its score.
    scoring: str | None = None

    def frozen_model(self) -> Any:
        """The network whose outputs depend on no label and no seed, or None."""
        return None

    def check(self, examples: Iterable[Example]) -> None:  # noqa: B027
        """Raise `DataError` for a row that is past this system's limits, without scoring any."""

    @abstractmethod
    def logits(self, examples: Sequence[Example]) -> Sequence[Sequence[float] | np.ndarray]:
        """For each example, one number an ending, whose softmax is its probability. A story may be empty.

        A system that cuts long rows says how many, by returning `WithCuts`.
        """

    def _chunks(self, examples: Rows) -> Iterator[tuple[list[Example], WithCuts[np.ndarray]]]:
        rows, seen, cut = stream_rows(one_or_more(examples), None, "scoring", lone_endings=bool(self.fit_line)), 0, 0
        while chunk := list(islice(rows, None if self.stored else CHUNK_ROWS)):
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

    def predict(self, examples: Rows, *, min_fit: float = MIN_FIT) -> Iterator[dict[str, Any]]:
        """For each example its `id`, `label`, `ending`, `scores`, `tie`, `fit` and `none_fits`.

        A tie goes to the lowest index. `fit` has each ending's own probability of being a sensible continuation, and
        `none_fits` says that all are under `min_fit`. Both are None for a system that has no fit.
        """
        if not 0 <= min_fit <= 1:
            raise DiffNetError(f"The least fit must be from 0 to 1, not {min_fit}.")
        for chunk, found in self._chunks(examples):
            for example, logits in zip(chunk, found, strict=True):
                scores = softmax(logits).tolist()
                fit = np.exp(-np.logaddexp(0, -np.polyval(self.fit_line, logits))).tolist() if self.fit_line else None
                best = winners(scores)
                yield {
                    "id": example["id"],
                    "label": best[0],
                    "ending": example["endings"][best[0]],
                    "scores": scores,
                    "tie": len(best) > 1,
                    "fit": fit,
                    "none_fits": fit and max(fit) < min_fit,
                }

    def rank(self, story: str | Sequence[str], candidates: Sequence[str], top_k: int | None = None) -> list[Ranked]:
        """The `top_k` best candidates, or all of them, best first: each with its `index`, `ending` and `fit`.

        One candidate is enough. `fit` is None for a system that has none.
        """
        if top_k is not None and top_k < 1:
            raise DiffNetError(f"top_k must be 1 or more, not {top_k}.")
        (row,) = stream_rows([{"story": story, "endings": candidates}], None, "scoring", lone_endings=True)
        endings = row["endings"]
        found: dict[str, Any] = (
            next(self.predict(row)) if self.fit_line or len(endings) > 1 else {"scores": [1.0], "fit": None}
        )
        fit = found["fit"] or [None] * len(endings)
        order = sorted(range(len(endings)), key=lambda at: -found["scores"][at])
        return [{"index": at, "ending": endings[at], "fit": fit[at]} for at in order[:top_k]]
