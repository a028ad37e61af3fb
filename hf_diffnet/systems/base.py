"""The one call that `evaluate`, `predict`, `audit` and `reproduce` know."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
from scipy.special import softmax

from ..analysis.statistics import winners
from ..data.examples import UNKNOWN, Example
from .caching import Cache, uncached

# Rows scored at a time: enough to group them by length, few enough that memory stays flat.
CHUNK_ROWS = 512


def as_example(row: Mapping[str, Any], position: int) -> Example:
    """Accept a row whose story is one string, or that has no id or answer."""
    story = row["story"]
    return {
        "id": str(row.get("id", position)),
        "story": [story] if isinstance(story, str) else list(story),
        "endings": list(row["endings"]),
        "label": row.get("label", UNKNOWN),
    }


def warn_of_cuts(cut: int, rows: int) -> None:
    if cut:
        from ..modeling.processing_diffnet import cut_message

        warnings.warn(cut_message(cut, rows), stacklevel=3)


class System(ABC):
    """Anything that gives each ending of a story a probability."""

    #: Hashes of the stories and ids that it was trained on, as `data.overlap.row_keys` makes them.
    trained_on: frozenset[str] = frozenset()
    #: How many rows it has had to cut so far, because they were too long.
    rows_cut: int = 0
    #: Where the outputs of `frozen_model` are kept between runs, if anywhere.
    cache: Cache = staticmethod(uncached)

    def frozen_model(self) -> Any:
        """The network whose outputs depend on no label and no seed, or None."""
        return None

    @abstractmethod
    def logits(self, examples: Sequence[Example]) -> Sequence[Sequence[float] | np.ndarray]:
        """For each example, one number an ending, whose softmax is its probability. A story may be empty."""

    def stream(self, examples: Iterable[Mapping[str, Any]]) -> Iterator[tuple[Example, list[float]]]:
        """Each example with its probabilities, in order, holding only a chunk in memory."""
        rows = (as_example(row, position) for position, row in enumerate(examples))
        seen, cut_before = 0, self.rows_cut
        while chunk := list(islice(rows, CHUNK_ROWS)):
            for example, logits in zip(chunk, self.logits(chunk), strict=True):
                yield example, softmax(np.asarray(logits, dtype=np.float64)).tolist()
            seen += len(chunk)
        warn_of_cuts(self.rows_cut - cut_before, seen)

    def score(self, examples: Iterable[Mapping[str, Any]]) -> list[list[float]]:
        """For each example, the probability of each of its endings."""
        return [scores for _, scores in self.stream(examples)]

    def predict(self, examples: Iterable[Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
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
