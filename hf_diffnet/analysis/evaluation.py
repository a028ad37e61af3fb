"""A system's accuracy on labelled rows, with what could make that figure mislead."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from tqdm.auto import tqdm

from ..data.examples import Example
from ..data.options import ReadOptions
from ..data.overlap import count_seen
from ..data.sources import Data, load_examples
from ..loading import Models, load_model
from ..modeling.files_diffnet import UNRECORDED
from ..statistics import accuracy, calibration_error, compare, correct_together, credits
from ..systems.base import System, warn_of_cuts


def warn_if_seen(rows: Sequence[Example], keys: frozenset[str], whose: str = "The model") -> int:
    """Count the rows whose hashes are among a model's `keys`, and warn if there are any."""
    seen = count_seen(rows, keys)
    if seen:
        warnings.warn(
            f"{whose} was trained on {'at least ' * (UNRECORDED in keys)}{seen:,} of these {len(rows):,} rows "
            f"({seen / len(rows):.0%}), so its accuracy on them says little about new stories.",
            stacklevel=3,
        )
    return seen


def knows_its_training(system: System) -> bool:
    """Whether a system has a hash of every story that it was trained on. A stock model or a file has none."""
    return bool(system.trained_on) and UNRECORDED not in system.trained_on


def summarise(scores: Sequence[Sequence[float]], rows: Sequence[Example], seen: int | None) -> dict[str, Any]:
    """The accuracy and calibration of scores. `seen` rows were trained on, or None if that is unknown."""
    labels = [row["label"] for row in rows]
    return {
        **accuracy(scores, labels),
        "seen_in_training": seen,
        "calibration_error": calibration_error(scores, labels),
    }


def describe_difference(comparison: Mapping[str, Any]) -> str:
    """A paired comparison in words, with its interval and verdict."""
    difference, low, high = (100 * comparison[key] for key in ("difference", "ci_low", "ci_high"))
    return (
        f"{difference:+.1f} points (95% interval {low:+.1f} to {high:+.1f}, "
        f"p = {comparison['p_value']:.2g}): {comparison['verdict']}"
    )


def measure(system: System, rows: Sequence[Example], whose: str) -> tuple[dict[str, Any], list[list[float]], Any]:
    """A system's figures, its scores, and what it earns on each row."""
    seen = warn_if_seen(rows, system.trained_on, whose)
    system.check(rows)
    found = [one for _, one in system.judged(tqdm(rows, desc="Scoring", unit="story", leave=False, delay=2))]
    scores, cut = [one.scores for one in found], [any(one.cut) for one in found]
    warn_of_cuts(cut)
    summary = summarise(scores, rows, seen if knows_its_training(system) else None) | {"rows_cut": sum(cut)}
    return summary, scores, credits(scores, [row["label"] for row in rows])


def evaluate_against(
    system: System, others: Sequence[System], rows: Sequence[Example]
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """A system's figures, and for each other one its figures as `against` and the corrected `comparison`."""
    result, _, earned = measure(system, rows, "The model")
    theirs = [measure(other, rows, "The other model") for other in others]
    verdicts = correct_together([compare(earned, other_earned) for _, _, other_earned in theirs])
    return result, [
        {"against": own, "comparison": verdict} for (own, _, _), verdict in zip(theirs, verdicts, strict=True)
    ]


def evaluate_model(
    model: Models | None, data: Data, *, against: Models | None = None, options: ReadOptions | None = None
) -> dict[str, Any]:
    """Measure how often a model picks the right ending.

    Args:
        model: Anything that `load_model` takes. None is `builtin:ranker`.
        data: Rows with answers: a file, a named split or rows in memory.
        against: Another model, to compare with row by row.
        options: How to read `data`, where it doesn't speak for itself.

    Returns:
        The `accuracy` with its 95% interval `ci_low` to `ci_high`, `n`, `ties`, `calibration_error`, `rows_cut` and
        `seen_in_training`, which is None unless the model has a whole record of its training stories. With `against`,
        also that model's figures as `against`, and the paired `comparison`.

    Example:
        >>> evaluate_model(lambda story, endings: [-len(ending) for ending in endings], "sample:test")["n"]
        40
    """
    rows = load_examples(data, options, answers="required")
    result, pairs = evaluate_against(load_model(model), [] if against is None else [load_model(against)], rows)
    return result | pairs[0] if pairs else result
