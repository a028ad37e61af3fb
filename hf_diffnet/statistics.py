"""Accuracy with its interval, paired comparisons between systems, and calibration."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike

from .errors import DiffNetError

ALPHA = 0.05
RESAMPLES = 10_000
# Equal endings can differ in the last bits of a float32, depending on where they sit in a batch.
TIE_TOLERANCE = 1e-5
# Sums of thirds that should be equal differ by far less than this.
SAME_TOTAL = 1e-7
# Past this many possible totals, the permutation test draws `RESAMPLES` of them in place of listing all.
MAX_EXACT_TOTALS = 1_000_000


class Accuracy(TypedDict):
    accuracy: float
    ci_low: float
    ci_high: float
    n: int
    ties: int


class Comparison(TypedDict):
    difference: float
    ci_low: float
    ci_high: float
    p_value: float
    verdict: str


def softmax(logits: np.ndarray) -> np.ndarray:
    """SciPy has it too, but takes longer to import than an exported model takes to answer."""
    powers = np.exp(logits - logits.max())
    return powers / powers.sum()


def winners(scores: Sequence[float]) -> list[int]:
    """The endings that share the highest score."""
    if any(math.isnan(score) for score in scores):
        raise DiffNetError(f"A score is not a number: {list(scores)}.")
    best = max(scores)
    return [index for index, score in enumerate(scores) if math.isclose(score, best, rel_tol=TIE_TOLERANCE)]


def credits(scores: Sequence[Sequence[float]], labels: Sequence[int]) -> np.ndarray:
    """What each row earns: 1 if right, 0 if wrong, and its chance share in a tie."""
    best = [winners(row) for row in scores]
    return np.array([(label in top) / len(top) for top, label in zip(best, labels, strict=True)])


def wilson_interval(credit: float, n: int) -> tuple[float, float]:
    """Wilson's 95% interval. SciPy's takes whole counts only, and ties earn fractions."""
    z = NormalDist().inv_cdf(1 - ALPHA / 2)
    centre = (credit + z**2 / 2) / (n + z**2)
    half = z * math.sqrt(credit * (n - credit) / n + z**2 / 4) / (n + z**2)
    return (0.0 if credit == 0 else centre - half), (1.0 if credit == n else centre + half)


def accuracy(scores: Sequence[Sequence[float]], labels: Sequence[int]) -> Accuracy:
    if not len(labels):
        raise DiffNetError("There are no rows to score.")
    credit, n = float(credits(scores, labels).sum()), len(labels)
    low, high = wilson_interval(credit, n)
    ties = sum(len(winners(row)) > 1 for row in scores)
    return {"accuracy": credit / n, "ci_low": low, "ci_high": high, "n": n, "ties": ties}


def verdict(difference: float, p_value: float) -> str:
    if p_value >= ALPHA:
        return "inconclusive"
    return "better" if difference > 0 else "worse"


def _bootstrap_interval(a: np.ndarray, b: np.ndarray, rng: np.random.Generator) -> tuple[float, float]:
    """Both systems get the same resampled stories. Each resamples its own seeds, which have nothing in common."""
    stories = a.shape[1]
    # Stories with the same outcomes are interchangeable, so drawing how many of each kind is enough.
    kinds, counts = np.unique(np.vstack([a, b]), axis=1, return_counts=True)
    draws = []
    for size in np.diff(np.linspace(0, RESAMPLES, 21, dtype=int)):
        means = rng.multinomial(stories, counts / stories, size) @ kinds.T / stories  # (size, seeds of both)
        a_mean, b_mean = (
            np.take_along_axis(part, rng.integers(part.shape[1], size=part.shape), axis=1).mean(axis=1)
            for part in (means[:, : len(a)], means[:, len(a) :])
        )
        draws.append(a_mean - b_mean)
    low, high = np.quantile(np.concatenate(draws).round(12), [ALPHA / 2, 1 - ALPHA / 2])
    return float(low), float(high)


def _swapped_totals(leads: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The totals of `leads`, in rising order, when a coin decides the sign of each, and the chance of each total."""
    from scipy.stats import binom  # slow to import, and scoring doesn't need it

    sizes = np.abs(leads[np.abs(leads) > SAME_TOTAL])
    _, first, counts = np.unique(sizes.round(9), return_index=True, return_counts=True)
    totals: np.ndarray = np.zeros(1)
    chances: np.ndarray = np.ones(1)
    for size, count in zip(sizes[first], counts, strict=True):
        if len(totals) * (count + 1) > MAX_EXACT_TOTALS:
            drawn = sum(
                s * (2 * rng.binomial(c, 0.5, RESAMPLES) - c) for s, c in zip(sizes[first], counts, strict=True)
            )
            return np.sort(np.append(drawn, leads.sum())), np.full(RESAMPLES + 1, 1 / (RESAMPLES + 1))
        wins = np.arange(count + 1)
        pairs = np.add.outer(totals, size * (2 * wins - count)).ravel()
        _, kept, merged = np.unique(pairs.round(8), return_index=True, return_inverse=True)
        totals, chances = pairs[kept], np.bincount(merged, np.outer(chances, binom.pmf(wins, count, 0.5)).ravel())
    return totals, chances


def _seed_luck(side: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draws of how far the choice of seeds may have moved the mean total of `side`, (seeds, stories).

    Seeds that disagree on single stories already show in the stories' leads. This is the rest: the variance of a seed
    being better or worse throughout, as a two-way analysis of variance finds it, with Student's tails for few seeds.
    """
    seeds, stories = side.shape
    if seeds < 2 or stories < 2:
        return np.zeros(RESAMPLES)
    residuals = side - side.mean(axis=0) - side.mean(axis=1, keepdims=True) + side.mean()
    variance = side.sum(axis=1).var(ddof=1) - stories * (residuals**2).sum() / ((seeds - 1) * (stories - 1))
    return math.sqrt(max(round(variance, 9), 0) / seeds) * rng.standard_t(seeds - 1, RESAMPLES)


def _permutation_p_value(a: np.ndarray, b: np.ndarray, rng: np.random.Generator) -> float:
    """The chance of so large a lead, either way, if the two systems' credits could be swapped on any story.

    On whole credits and one seed a side this is McNemar's exact test. The seeds' luck can only raise it.
    """
    leads = a.mean(axis=0) - b.mean(axis=0)
    totals, chances = _swapped_totals(leads, rng)
    lead, luck = abs(leads.sum()) - SAME_TOTAL, _seed_luck(a, rng) - _seed_luck(b, rng)
    below, above = np.append(0, chances.cumsum()), np.append(chances[::-1].cumsum()[::-1], 0)
    p_value = max(
        np.mean(below[totals.searchsorted(-lead - shift)] + above[totals.searchsorted(lead - shift)])
        for shift in (0, luck)
    )
    return min(1.0, float(f"{p_value:.12g}"))


def compare(first: ArrayLike, second: ArrayLike, seed: int = 0) -> Comparison:
    """`first` minus `second`, each the credits of (stories,) or (seeds, stories).

    The interval is a paired bootstrap's. The p-value is a permutation test's, because the bootstrap's is too small
    when two systems rarely differ.
    """
    a, b = np.atleast_2d(np.asarray(first, dtype=float)), np.atleast_2d(np.asarray(second, dtype=float))
    if a.shape[1] != b.shape[1]:
        raise DiffNetError(f"A paired comparison needs the same stories, and got {a.shape[1]} and {b.shape[1]}.")
    rng = np.random.default_rng(seed)
    low, high = _bootstrap_interval(a, b, rng)
    difference, p_value = float(a.mean() - b.mean()), _permutation_p_value(a, b, rng)
    return {
        "difference": difference,
        "ci_low": low,
        "ci_high": high,
        "p_value": p_value,
        "verdict": verdict(difference, p_value),
    }


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction of p-values that are read together."""
    order = np.argsort(p_values)
    scaled = np.asarray(p_values, dtype=float)[order] * np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1.0)
    return adjusted.tolist()


def correct_together(comparisons: Sequence[Comparison]) -> list[Comparison]:
    """A table's comparisons, with p-values and verdicts corrected for their number."""
    adjusted = holm([comparison["p_value"] for comparison in comparisons])
    return [
        {**comparison, "p_value": p_value, "verdict": verdict(comparison["difference"], p_value)}
        for comparison, p_value in zip(comparisons, adjusted, strict=True)
    ]


# A temperature fitted on fewer rows is mostly noise.
MIN_ROWS = 50
TEMPERATURES = (0.1, 20.0)
BINS = 10


def best_temperature(logits: Sequence[Sequence[float]], labels: Sequence[int]) -> float:
    """The divisor of the logits that gives held-out rows the lowest loss."""
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    if len(labels) < MIN_ROWS:
        return 1.0
    rows = [np.asarray(row, dtype=float) for row in logits]
    # As in Platt scaling, one imagined mistake keeps the temperature from 0 when every row is right.
    doubt = 1 / (len(labels) + 2)

    def loss(log_temperature: float) -> float:
        scaled = (log_softmax(row / math.exp(log_temperature)) for row in rows)
        return -sum((1 - doubt) * row[label] + doubt * row.mean() for row, label in zip(scaled, labels, strict=True))

    return round(math.exp(minimize_scalar(loss, bounds=np.log(TEMPERATURES), method="bounded").x), 4)


def platt_line(values: ArrayLike, outcomes: ArrayLike, weights: Sequence[float]) -> list[float] | None:
    """The slope and intercept from a value to its outcome's log-odds. None if it falls, which would turn the order."""
    from sklearn.linear_model import LogisticRegression

    line = LogisticRegression().fit(np.asarray(values)[:, None], outcomes, weights)
    return [round(line.coef_.item(), 4), round(line.intercept_.item(), 4)] if line.coef_.item() > 1e-3 else None


def calibration_error(scores: Sequence[Sequence[float]], labels: Sequence[int]) -> float:
    """The expected calibration error: the gap between confidence and accuracy, over ten equal bins of confidence."""
    confidence = np.array([max(row) for row in scores])
    bins = np.minimum((confidence * BINS).astype(int), BINS - 1)
    return float(np.abs(np.bincount(bins, weights=confidence - credits(scores, labels))).sum() / len(labels))
