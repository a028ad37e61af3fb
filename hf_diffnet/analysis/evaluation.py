"""A system's accuracy on labelled rows, with what could make that figure mislead."""

import warnings
from collections.abc import Sequence
from typing import Any

from tqdm.auto import tqdm

from ..data.examples import Example
from ..data.overlap import count_seen
from ..data.sources import Data, ReadOptions, load_examples
from ..loading import Models, load_model
from ..statistics import accuracy, calibration_error, compare, credits
from ..systems.base import System


def warn_if_seen(rows: Sequence[Example], keys: frozenset[str], whose: str = "The model") -> int:
    seen = count_seen(rows, keys)
    if seen:
        warnings.warn(
            f"{whose} was trained on {seen:,} of these {len(rows):,} rows ({seen / len(rows):.0%}), "
            "so its accuracy on them says little about new stories.",
            stacklevel=3,
        )
    return seen


def summarise(scores: Sequence[Sequence[float]], rows: Sequence[Example], seen: int) -> dict[str, Any]:
    labels = [row["label"] for row in rows]
    return {
        **accuracy(scores, labels),
        "seen_in_training": seen,
        "calibration_error": calibration_error(scores, labels),
    }


def _evaluate(system: System, rows: Sequence[Example], whose: str) -> tuple[dict[str, Any], Any]:
    seen = warn_if_seen(rows, system.trained_on, whose)
    scores = system.score(tqdm(rows, desc="Scoring", unit="story", leave=False, delay=2))
    summary = summarise(scores, rows, seen) | {"rows_cut": scores.cut}
    return summary, credits(scores, [row["label"] for row in rows])


def evaluate_model(
    model: Models | None, data: Data, *, against: Models | None = None, options: ReadOptions | None = None
) -> dict[str, Any]:
    """A model's `accuracy`, `ci_low`, `ci_high`, `n`, `ties`, `seen_in_training`, `calibration_error` and `rows_cut`.

    With `against`, another model, it adds that one's figures as `against` and the paired `comparison`.
    """
    rows = load_examples(data, options, answers="required")
    system, other = load_model(model), None if against is None else load_model(against)
    result, earned = _evaluate(system, rows, "The model")
    if other is not None:
        result["against"], other_earned = _evaluate(other, rows, "The other model")
        result["comparison"] = compare(earned, other_earned)
    return result
