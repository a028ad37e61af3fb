"""From examples to a Diff-Net's rows, and from their logits back to the examples."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ..data.examples import Example
from ..data.problems import quote
from ..errors import DataError
from ..modeling.layouts_diffnet import ONE_SEQUENCE_LAYOUTS
from ..modeling.readings_diffnet import conflicts
from ..modeling.rows_diffnet import MAX_ENDING_TOKENS, Row, RowMaker
from .base import Prediction, System

# A character is at most four tokens, so endings of this size never pass the processor's limit.
GROUP_CHARACTERS = MAX_ENDING_TOKENS // 4


def row_shape(row: Row) -> tuple[int, int]:
    """An encoded row's endings, and its tokens for each of them."""
    endings = len(row["ending_mask"])
    if "owners" in row:
        return endings, (len(row["story_ids"]) + sum(map(len, row["input_ids"]))) // endings
    if "story_ids" in row:
        return endings, len(row["story_ids"]) // endings + max(map(len, row["ending_ids"]))
    return endings, -(-len(row["input_ids"]) // endings) if "position_ids" in row else max(map(len, row["input_ids"]))


def row_size(row: Row) -> int:
    return len(row["input_ids"]) if "position_ids" in row else int(np.prod(row_shape(row)))


def _groups(endings: Sequence[str], room: int) -> Iterator[list[int]]:
    """The endings' positions, in groups of like length that pad to at most `room` characters, or hold one ending."""
    group: list[int] = []
    for at in sorted(range(len(endings)), key=lambda at: len(endings[at])):
        if group and (len(group) + 1) * len(endings[at]) > room:
            yield group
            group = []
        group.append(at)
    yield group


class EncodedSystem(System, ABC):
    """A Diff-Net, whatever runs it."""

    row_maker: RowMaker

    @abstractmethod
    def run(self, rows: Sequence[Row]) -> list[np.ndarray]:
        """The logits of rows that are encoded already.

        In the prose layout each ending has three more columns: its conflict's log-odds and two sentences' numbers.
        """

    def check(self, examples: Iterable[Example]) -> None:
        for example in examples if not self.row_maker.independent else ():
            if len(example["endings"]) * max(map(len, example["endings"])) > GROUP_CHARACTERS:
                EncodedSystem.encode(self, [example])

    def _judge_prose(self, examples: Sequence[Example]) -> Iterator[Prediction]:
        for example, table in zip(examples, self.run(self.encode(examples)[0]), strict=True):
            yield self.prediction(table[:, 0], False, conflicts(example["story"], example["endings"], table[:, 1:]))

    def judge(self, examples: Sequence[Example]) -> list[Prediction]:
        if self.row_maker.layout == "prose":
            return list(self._judge_prose(examples))
        if not self.row_maker.independent:
            rows, cut = self.encode(examples)
            return list(map(self.prediction, self.run(rows), cut))
        # Endings that don't bear on each other are scored in groups, so that time is linear and memory is bounded.
        room = GROUP_CHARACTERS if self.row_maker.layout in ONE_SEQUENCE_LAYOUTS else 0
        places = [(n, group) for n, example in enumerate(examples) for group in _groups(example["endings"], room)]
        rows, cut = self.encode(
            [{**examples[n], "endings": [examples[n]["endings"][at] for at in group]} for n, group in places]
        )
        logits, cuts = ([np.empty(len(example["endings"]), kind) for example in examples] for kind in (float, bool))
        for (n, group), found, was_cut in zip(places, self.run(rows), cut, strict=True):
            logits[n][group], cuts[n][group] = found, was_cut
        return [self.prediction(row, marks.tolist()) for row, marks in zip(logits, cuts, strict=True)]

    def encode(self, examples: Sequence[Example]) -> tuple[list[Row], list[bool]]:
        """The model's inputs for each example, and whether it was cut."""
        if not examples:
            return [], []
        try:
            return self.row_maker.encode([row["story"] for row in examples], [row["endings"] for row in examples])
        except ValueError as error:
            if len(examples) > 1:
                self.check(examples)
            raise DataError(
                f"The row with id {quote(examples[0]['id'])}: {error}" if len(examples) == 1 else error
            ) from error
