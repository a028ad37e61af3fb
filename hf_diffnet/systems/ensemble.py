"""A majority vote of any systems."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from ..analysis.statistics import winners
from ..data.examples import Example
from .base import System


def vote(probabilities: Sequence[Sequence[float]]) -> np.ndarray:
    """From each member's probabilities for one story, shares that rank by votes, then by mean probability."""
    members = np.asarray(probabilities)
    votes = np.zeros(members.shape[1])
    for member in probabilities:
        best = winners(member)
        votes[best] += 1 / len(best)
    # The mean counts as half a vote, which can break a tie and can't overturn a majority.
    return (votes + members.mean(0) / 2) / (len(members) + 0.5)


class Ensemble(System):
    def __init__(self, members: Sequence[System]) -> None:
        self.members = list(members)
        self.trained_on = frozenset().union(*(member.trained_on for member in members))

    def logits(self, examples: Sequence[Example]) -> list[np.ndarray]:
        before = [member.rows_cut for member in self.members]
        logits = [member.logits(examples) for member in self.members]
        self.rows_cut += max(member.rows_cut - cut for member, cut in zip(self.members, before, strict=True))
        shares = [
            vote([softmax(np.asarray(one, dtype=float)).tolist() for one in row]) for row in zip(*logits, strict=True)
        ]
        return [np.log(np.maximum(row, np.finfo(float).tiny)) for row in shares]
