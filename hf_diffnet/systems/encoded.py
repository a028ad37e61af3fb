"""From examples to a Diff-Net's rows, and from their logits back to the examples."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ..data.examples import Example
from ..data.problems import quote
from ..errors import DataError
from ..modeling.layouts_diffnet import ONE_SEQUENCE_LAYOUTS
from ..modeling.rows_diffnet import MAX_ENDING_TOKENS, Row, RowMaker
from .base import System, WithCuts

# A character is at most four tokens, so endings of this size never pass the processor's limit.
GROUP_CHARACTERS = MAX_ENDING_TOKENS // 4


def row_shape(row: Row) -> tuple[int, int]:
    """An encoded row's endings, and its tokens for each of them."""
    endings = len(row["ending_mask"])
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


class EncodedSystem(System):
    """A Diff-Net, whatever runs it."""

    row_maker: RowMaker

    @abstractmethod
    def run(self, rows: Sequence[Row]) -> list[np.ndarray]:
        """The logits of rows that are encoded already."""

    def check(self, examples: Iterable[Example]) -> None:
        for example in examples if not self.row_maker.independent else ():
            if len(example["endings"]) * max(map(len, example["endings"])) > GROUP_CHARACTERS:
                EncodedSystem.encode(self, [example])

    def logits(self, examples: Sequence[Example]) -> WithCuts[np.ndarray]:
        if not self.row_maker.independent:
            rows = self.encode(examples)
            return WithCuts(self.run(rows), rows.cut)
        # Endings that don't bear on each other are scored in groups, so that time is linear and memory is bounded.
        room = GROUP_CHARACTERS if self.row_maker.layout in ONE_SEQUENCE_LAYOUTS else 0
        logits = WithCuts(np.empty(len(example["endings"])) for example in examples)
        places, rows = [], WithCuts()
        for values, example in zip(logits, examples, strict=True):
            groups = list(_groups(example["endings"], room))
            parts = self.encode([{**example, "endings": [example["endings"][at] for at in part]} for part in groups])
            places += [(values, group) for group in groups]
            rows += parts
            logits.cut += bool(parts.cut)
        for (values, group), found in zip(places, self.run(rows), strict=True):
            values[group] = found
        return logits

    def encode(self, examples: Sequence[Example]) -> WithCuts[Row]:
        if not examples:
            return WithCuts()
        try:
            rows, cut = self.row_maker.encode([row["story"] for row in examples], [row["endings"] for row in examples])
        except ValueError as error:
            if len(examples) > 1:
                self.check(examples)
            raise DataError(
                f"The row with id {quote(examples[0]['id'])}: {error}" if len(examples) == 1 else error
            ) from error
        return WithCuts(rows, cut)
