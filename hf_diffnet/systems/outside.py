"""Scores that come from outside the package: a file of predictions, or a Python function."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ..data.examples import Example
from ..data.predictions import PredictionsFile
from ..data.problems import quote
from ..errors import ModelError
from ..statistics import softmax, winners
from .base import LOWEST_LOGIT, System

#: Takes a story as one string, and its endings. Gives a logit for each ending, the highest for the best.
Scorer = Callable[[str, list[str]], Any]


class StoredPredictions(System):
    """A system that repeats the answers or scores in a file."""

    stored = True

    def __init__(self, file: PredictionsFile, scoring: str) -> None:
        self.file, self.scoring = file, scoring if file.is_log else None

    def check(self, examples: Iterable[Example]) -> None:
        self.file.match(list(examples))

    def logits(self, examples: Sequence[Example]) -> list[np.ndarray]:
        rows, are_probabilities = self.file.match(examples)
        if are_probabilities:
            return [np.log(np.maximum(row, np.finfo(float).tiny)) for row in rows]
        return [np.maximum(row, LOWEST_LOGIT) for row in rows]


class FunctionSystem(System):
    """A system whose logits come from a function, which is called once a row."""

    def __init__(self, function: Scorer) -> None:
        self.function = function

    def _one(self, example: Example) -> np.ndarray:
        given = self.function(" ".join(example["story"]), list(example["endings"]))
        try:
            logits = np.maximum([float(score) for score in given], LOWEST_LOGIT)
        except (TypeError, ValueError):
            logits = np.empty(0)
        if len(logits) != len(example["endings"]) or not (logits < np.inf).all():
            advice = f"It must give a number for each of the {len(example['endings'])} endings."
        elif logits.min() >= 0 and logits[winners(softmax(logits).tolist())].min() < 0.99 * logits.max():
            advice = "As logits these tie, and as probabilities they don't. If they are probabilities, give their logs."
        else:
            return logits
        raise ModelError(f"The function gave {quote(given)} for the row with id {quote(example['id'])}. {advice}")

    def logits(self, examples: Sequence[Example]) -> list[np.ndarray]:
        return list(map(self._one, examples))
