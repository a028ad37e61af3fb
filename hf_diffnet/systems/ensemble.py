"""A majority vote of any systems."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..data.examples import Example
from ..modeling.files_diffnet import UNRECORDED
from ..statistics import winners
from .base import Prediction, System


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
        self.trained_on = frozenset().union(*(member.trained_on or {UNRECORDED} for member in members))
        self.stored = any(member.stored for member in members)
        self.scoring = next(filter(None, (member.scoring for member in members)), None)

    def check(self, examples: Iterable[Example]) -> None:
        for rows in [list(examples)] if self.stored else ([example] for example in examples):
            for member in self.members:
                member.check(rows)

    def judge(self, examples: Sequence[Example]) -> list[Prediction]:
        found = []
        for row in zip(*(member.judge(examples) for member in self.members), strict=True):
            shares = vote([one.scores for one in row])
            found.append(
                self.prediction(np.log(np.maximum(shares, np.finfo(float).tiny)), np.any([one.cut for one in row], 0))
            )
        return found
