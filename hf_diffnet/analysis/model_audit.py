"""What an audit says of a model: its probes, its accuracy on the hard rows, and its most confident mistakes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.examples import Example
from ..data.overlap import count_seen
from ..systems.base import System
from .probes import run_probes
from .statistics import accuracy, winners

LISTED_MISTAKES = 5


def _confident_mistakes(rows: Sequence[Example], scores: Sequence[list[float]]) -> list[dict[str, Any]]:
    wrong = [at for at, row in enumerate(rows) if row["label"] not in winners(scores[at])]
    wrong.sort(key=lambda at: -max(scores[at]))
    return [{**rows[at], "predicted": int(np.argmax(scores[at])), "scores": scores[at]} for at in wrong]


def audit_model(system: System, rows: Sequence[Example], hard: Sequence[int], seed: int) -> dict[str, Any]:
    scores = system.score(rows)
    labels = [row["label"] for row in rows]
    mistakes = _confident_mistakes(rows, scores)
    return {
        **accuracy(scores, labels),
        "seen_in_training": count_seen(rows, system.trained_on),
        "probes": run_probes(system, rows, seed, scores=scores),
        "on_hard_rows": accuracy([scores[at] for at in hard], [labels[at] for at in hard]) if hard else None,
        "mistakes": len(mistakes),
        "confident_mistakes": mistakes[:LISTED_MISTAKES],
    }
