"""Making scores readable as probabilities, and measuring how far they are from that."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from .statistics import credits

# A temperature fitted on fewer rows is mostly noise.
MIN_ROWS = 50
TEMPERATURES = (0.1, 20.0)
BINS = 10


def fit_temperature(logits: Sequence[Sequence[float]], labels: Sequence[int]) -> float:
    """The divisor of the logits that gives held-out rows the lowest loss."""
    if len(labels) < MIN_ROWS:
        return 1.0
    rows = [np.asarray(row, dtype=float) for row in logits]
    # As in Platt scaling, one imagined mistake keeps the temperature from 0 when every row is right.
    doubt = 1 / (len(labels) + 2)

    def loss(log_temperature: float) -> float:
        scaled = (log_softmax(row / math.exp(log_temperature)) for row in rows)
        return -sum((1 - doubt) * row[label] + doubt * row.mean() for row, label in zip(scaled, labels, strict=True))

    return round(math.exp(minimize_scalar(loss, bounds=np.log(TEMPERATURES), method="bounded").x), 4)


def calibration_error(scores: Sequence[Sequence[float]], labels: Sequence[int]) -> float:
    """The expected calibration error: the gap between confidence and accuracy, over ten equal bins of confidence."""
    confidence = np.array([max(row) for row in scores])
    bins = np.minimum((confidence * BINS).astype(int), BINS - 1)
    return float(np.abs(np.bincount(bins, weights=confidence - credits(scores, labels))).sum() / len(labels))
