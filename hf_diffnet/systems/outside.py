"""Scores that come from outside the package: a file of predictions, or a Python function."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..data.examples import Example
from ..data.predictions import match, read_predictions
from ..data.problems import quote
from ..errors import ModelError
from .base import System

#: Takes a story as one string, and its endings. Gives a number for each ending, the highest for the best.
Scorer = Callable[[str, list[str]], Any]


def as_logits(scores: np.ndarray) -> np.ndarray:
    """Numbers from 0 to 1 are taken as probabilities, and any others as logits. Either way their order stays."""
    if ((scores >= 0) & (scores <= 1)).all():
        return np.log(np.maximum(scores, np.finfo(float).tiny))
    return np.maximum(scores, np.finfo(np.float32).min)


class StoredPredictions(System):
    stored = True

    def __init__(self, path: Path, scoring: str) -> None:
        self.source, self.lines = str(path), read_predictions(path, scoring)
        self.scoring = scoring if self.lines[0].position is not None else None

    def check(self, examples: Iterable[Example]) -> None:
        self.logits(list(examples))

    def logits(self, examples: Sequence[Example]) -> list[np.ndarray]:
        return [as_logits(np.array(scores)) for scores in match(self.lines, examples, self.source)]


class FunctionSystem(System):
    def __init__(self, function: Scorer) -> None:
        self.function = function

    def _one(self, example: Example) -> np.ndarray:
        given = self.function(" ".join(example["story"]), list(example["endings"]))
        try:
            scores = np.array([float(score) for score in given])
        except (TypeError, ValueError):
            scores = np.empty(0)
        if len(scores) != len(example["endings"]) or not (scores < np.inf).all():
            raise ModelError(
                f"The function gave {quote(given)} for the row with id {quote(example['id'])}. "
                f"It must give a number for each of the {len(example['endings'])} endings."
            )
        return as_logits(scores)

    def logits(self, examples: Sequence[Example]) -> list[np.ndarray]:
        return list(map(self._one, examples))
