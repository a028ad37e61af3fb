"""What a model's scores say about it, and about the data's answers."""

from collections.abc import Sequence
from typing import Any

from ...data.examples import Example, bare
from ...data.overlap import count_seen
from ...statistics import accuracy, winners
from ...systems.base import System
from ..probes import NO_STORY, run_probes

LISTED_MISTAKES = 5
# A model's doubts are trusted from this share of the way from chance to no mistakes: 80% with two endings.
TRUSTED_FROM = 0.6


def suspects(rows: Sequence[Example], scores: Sequence[list[float]]) -> dict[int, dict[str, Any]]:
    """By position, the rows in which the model prefers another ending to the answer, the surest first."""
    wrong = [at for at, row in enumerate(rows) if row["label"] not in winners(scores[at])]
    # Where the probability rounds to 1, that of the answer still tells rows apart.
    wrong.sort(key=lambda at: (-max(scores[at]), scores[at][rows[at]["label"]]))
    return {
        at: {
            "id": rows[at]["id"],
            "label": rows[at]["label"],
            "suggested": winners(scores[at])[0],
            "confidence": max(scores[at]),
        }
        for at in wrong
    }


def audit_model(
    system: System,
    rows: Sequence[Example],
    scores: Sequence[list[float]],
    blind_scores: Sequence[list[float]] | None,
    hard: Sequence[int],
    seed: int,
) -> dict[str, Any]:
    labels = [row["label"] for row in rows]
    result, seen, mistakes = accuracy(scores, labels), count_seen(rows, system.trained_on), suspects(rows, scores)
    chance = sum(1 / len(row["endings"]) for row in rows) / len(rows)
    doubts = {
        "too_weak": result["accuracy"] < chance + TRUSTED_FROM * (1 - chance),
        "trained_on_it": seen > 0,
        "no_scores": len({round(row["confidence"], 12) for row in mistakes.values()}) == 1 < len(mistakes),
    }
    probes = run_probes(system, rows, seed, scores=scores, blind_scores=blind_scores)
    return {
        **result,
        "seen_in_training": seen,
        "probes": probes,
        "same_pick_without_story": probes[NO_STORY]["same_pick"] if NO_STORY in probes else None,
        "on_hard_rows": accuracy([scores[at] for at in hard], [labels[at] for at in hard]) if hard else None,
        "mistakes": len(mistakes),
        "confident_mistakes": [
            {**bare(rows[at]), "predicted": mistakes[at]["suggested"], "scores": scores[at]}
            for at in list(mistakes)[:LISTED_MISTAKES]
        ],
        "suspect_warnings": [doubt for doubt, applies in doubts.items() if applies],
    }
