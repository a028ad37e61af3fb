"""A majority vote of any systems."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..data.examples import Example
from ..statistics import softmax, winners
from .base import System, WithCuts, cuts_in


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
        self.stored = any(member.stored for member in members)
        self.scoring = next(filter(None, (member.scoring for member in members)), None)

    def check(self, examples: Iterable[Example]) -> None:
        for rows in [list(examples)] if self.stored else ([example] for example in examples):
            for member in self.members:
                member.check(rows)

    def logits(self, examples: Sequence[Example]) -> WithCuts[np.ndarray]:
        logits = [member.logits(examples) for member in self.members]
        shares = [
            vote([softmax(np.asarray(one, dtype=float)).tolist() for one in row]) for row in zip(*logits, strict=True)
        ]
        return WithCuts((np.log(np.maximum(row, np.finfo(float).tiny)) for row in shares), max(map(cuts_in, logits)))
