"""Story Cloze accuracy as an `evaluate` module. It needs the hf-diffnet package."""

from typing import Any

import datasets
import evaluate

from hf_diffnet.metric.scoring import as_rows, as_whole_number, score_predictions

_DESCRIPTION = "Accuracy at picking a story's ending, with Wilson's 95% interval. A tie earns its chance share."
_INPUTS = """
Args:
    predictions: For each story, the index of the chosen ending, or a score for each ending.
    references: For each story, the index of the right ending, counting from 0.
    num_endings: Optional. With it, an index that is out of range is refused.
Returns:
    accuracy, ci_low, ci_high, n, ties
"""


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
        answers = [as_whole_number(value, f"references[{row}]") for row, value in enumerate(references)]
        super().add_batch(predictions=as_rows(predictions), references=answers, **kwargs)

    def add(
        self, *, prediction: Any = None, reference: Any = None, predictions: Any = None, references: Any = None
    ) -> None:
        """Add one story."""
        prediction = predictions if prediction is None else prediction
        self.add_batch(predictions=[prediction], references=[references if reference is None else reference])

    def _compute(self, predictions: Any, references: Any, num_endings: int | None = None) -> dict[str, Any]:
        return dict(score_predictions(list(predictions), list(references), num_endings))
