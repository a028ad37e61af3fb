"""Story Cloze accuracy as an `evaluate` module. It needs the hf-diffnet package."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import datasets
import evaluate
import numpy as np

from hf_diffnet.errors import DiffNetError
from hf_diffnet.statistics import Accuracy, accuracy

_DESCRIPTION = "Accuracy at picking a story's ending, with Wilson's 95% interval. A tie earns its chance share."
_INPUTS = """
Args:
    predictions: For each story, the index of the chosen ending, or a score for each ending.
    references: For each story, the index of the right ending, counting from 0.
    num_endings: Optional. With it, an index that is out of range is refused.
Returns:
    accuracy, ci_low, ci_high, n, ties
"""


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _as_whole_number(value: Any, place: str) -> int:
    value = _plain(value)
    if not isinstance(value, int | float) or not float(value).is_integer():
        raise DiffNetError(f"{place} is {value!r}, and must be the index of an ending.")
    return int(value)


def _as_rows(predictions: Iterable[Any]) -> list[list[float]]:
    """Each prediction as a list: its index alone, or its scores."""
    rows = []
    for row, value in enumerate(map(_plain, predictions)):
        if not isinstance(value, list | tuple):
            rows.append([float(_as_whole_number(value, f"predictions[{row}]"))])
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


def _score_predictions(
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


class StoryCloze(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        # An index is stored as a list of one number, since an integer feature would truncate floats in silence.
        features = {"predictions": datasets.List(datasets.Value("float64")), "references": datasets.Value("int64")}
        return evaluate.MetricInfo(
            description=_DESCRIPTION, citation="", inputs_description=_INPUTS, features=datasets.Features(features)
        )

    def add_batch(self, *, predictions: Any = None, references: Any = None, **kwargs: Any) -> None:
        """Add several stories."""
        if len(predictions) != len(references) or not len(references):
            raise ValueError(f"There are {len(predictions)} predictions and {len(references)} references.")
        answers = [_as_whole_number(value, f"references[{row}]") for row, value in enumerate(references)]
        super().add_batch(predictions=_as_rows(predictions), references=answers, **kwargs)

    def add(
        self, *, prediction: Any = None, reference: Any = None, predictions: Any = None, references: Any = None
    ) -> None:
        """Add one story."""
        prediction = predictions if prediction is None else prediction
        self.add_batch(predictions=[prediction], references=[references if reference is None else reference])

    def _compute(self, predictions: Any, references: Any, num_endings: int | None = None) -> dict[str, Any]:
        return dict(_score_predictions(list(predictions), list(references), num_endings))
