"""Checking the metric's input. The figures come from the code behind `hf-diffnet evaluate`."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..errors import DiffNetError
from ..statistics import Accuracy, accuracy


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def as_whole_number(value: Any, place: str) -> int:
    value = _plain(value)
    if not isinstance(value, int | float) or not float(value).is_integer():
        raise DiffNetError(f"{place} is {value!r}, and must be the index of an ending.")
    return int(value)


def as_rows(predictions: Iterable[Any]) -> list[list[float]]:
    """Each prediction as a list: its index alone, or its scores."""
    rows = []
    for row, value in enumerate(map(_plain, predictions)):
        if not isinstance(value, list | tuple):
            rows.append([float(as_whole_number(value, f"predictions[{row}]"))])
        elif len(value) < 2 or any(math.isnan(score) or score == math.inf for score in value):
            raise DiffNetError(f"predictions[{row}] is {value}, and must hold a finite score for two or more endings.")
        else:
            rows.append([float(score) for score in value])
    return rows


def _check_index(index: int, endings: int | None, place: str) -> None:
    if index < 0 or (endings is not None and index >= endings):
        limit = "" if endings is None else f", and that story has {endings} endings"
        raise DiffNetError(
            f"{place} is {index}{limit}. Indices count from 0: subtract 1 from answers that count from 1."
        )


def score_predictions(
    predictions: Sequence[list[float]], references: Sequence[int], num_endings: int | None
) -> Accuracy:
    scores, labels = [], []
    for row, (prediction, reference) in enumerate(zip(predictions, references, strict=True)):
        if len(prediction) == 1:
            _check_index(int(prediction[0]), num_endings, f"predictions[{row}]")
            _check_index(reference, num_endings, f"references[{row}]")
            scores.append([1.0, 0.0])  # the chosen ending, and any other
            labels.append(int(prediction[0] != reference))
            continue
        if num_endings is not None and len(prediction) != num_endings:
            raise DiffNetError(f"predictions[{row}] has {len(prediction)} scores, and num_endings is {num_endings}.")
        # The model pads a story's logits with float32's lowest value.
        _check_index(
            reference, len(np.trim_zeros(np.array(prediction) != np.finfo("f").min, "b")), f"references[{row}]"
        )
        scores.append(prediction)
        labels.append(reference)
    return accuracy(scores, labels)
