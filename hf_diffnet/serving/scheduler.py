"""Shares one system between requests: each is scored in slices, which take turns, and a small one waits for none."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from itertools import chain

import numpy as np

from ..data.examples import Example
from ..errors import DataError
from ..systems.base import Prediction, System
from .bodies import within

Waiting = tuple[Example, Future[Prediction]]

ENDINGS = 2_000
# In units of `work`: a request, the most that can't be split, a slice, and a request that counts as small.
WORK, WHOLE, SLICE, SMALL = 1_200_000, 50_000, 16_000, 6_000
# How far the thread of large requests yields the processor to that of small ones.
NICENESS = 5


def work(row: Example) -> int:
    """About the characters that a model reads: the story's end once, and a little of it again with each ending."""
    story = sum(map(len, row["story"]))
    return min(story, 2_000) + story // 50 + sum(min(story, 500) + len(ending) for ending in row["endings"])


class Lane:
    """One thread, which scores batches made of the rows of whichever requests are waiting."""

    def __init__(self, system: System, niceness: int) -> None:
        self.system, self._waiting = system, deque[Waiting]()
        # On Linux, niceness is a thread's own, and passes to the threads that it starts.
        self._thread = ThreadPoolExecutor(1, "scoring", lambda: os.name == "posix" and os.nice(niceness))

    def add(self, rows: list[Waiting]) -> None:
        self._waiting.extend(rows)
        for _ in rows:  # a turn for each row, in case each needs a batch of its own
            self._thread.submit(self._score_next_batch)

    def _score_next_batch(self) -> None:
        batch, size = list[Waiting](), 0
        while self._waiting and not (batch and size + work(self._waiting[0][0]) > SLICE):
            row, future = self._waiting.popleft()
            if future.set_running_or_notify_cancel():
                batch.append((row, future))
                size += work(row)
        if batch:
            self._score(batch)

    def _score(self, batch: Sequence[Waiting]) -> None:
        try:
            answers = list(zip(batch, self.system.judge([row for row, _ in batch]), strict=True))
        except Exception as error:
            if len(batch) == 1:
                return batch[0][1].set_exception(error)
            for waiting in batch:  # a system doesn't say which row it refused
                self._score([waiting])
        else:
            for (_, future), prediction in answers:
                future.set_result(prediction)


def _joined(parts: list[Prediction]) -> Prediction:
    cut, fit, conflicts, suspects = (
        list(chain(*(getattr(part, name) or () for part in parts))) for name in ("cut", "fit", "conflicts", "suspects")
    )
    return Prediction(np.concatenate([part.logits for part in parts]), cut, fit or None, conflicts, suspects)


class Turns(System):
    """The served system as one request sees it. Only one slice of it waits at a time, so requests take turns."""

    def __init__(self, small: Lane, large: Lane) -> None:
        self.small, self.large, self.fit_line = small, large, small.system.fit_line
        self.planned = self.done = 0
        self.found: list[Prediction] = []
        self._slice: list[Waiting] = []
        self._left = False

    def leave(self) -> None:
        """Drop all but the slice that is being scored."""
        self._left = True
        for _, future in self._slice:
            future.cancel()

    def plan(self, rows: Iterable[Example]) -> None:
        """Refuse too much work before any is done. Without a plan, the first rows to be judged are the plan."""
        endings = 0
        for row in rows:
            within(ENDINGS, endings := endings + len(row["endings"]), "endings to score")
            for part in self._parts(row):
                self.planned += work(part)
                within(WHOLE, work(part), f"characters of work in one {'ending' if self.fit_line else 'row'}")
                within(WORK, self.planned, "characters of work")

    def _parts(self, row: Example) -> Iterator[Example]:
        """Only a system with a fit judges each ending alone, so only its rows can be split."""
        size, start = work({**row, "endings": []}), 0
        each = work({**row, "endings": [""]}) - size
        room = SLICE - size
        for at, ending in enumerate(row["endings"] if self.fit_line else ()):
            if at > start and room < each + len(ending):
                yield {**row, "endings": row["endings"][start:at]}
                start, room = at, SLICE - size
            room -= each + len(ending)
        yield {**row, "endings": row["endings"][start:]}

    def judge(self, examples: Sequence[Example]) -> list[Prediction]:
        if not self.planned:
            self.plan(examples)
        parts = deque((number, part) for number, row in enumerate(examples) for part in self._parts(row))
        self.planned = max(self.planned, self.done + sum(work(part) for _, part in parts))
        within(2 * WORK, self.planned, "characters of work, with the rows that its first answers called for")
        lane = self.small if self.planned <= SMALL else self.large
        found: list[list[Prediction]] = [[] for _ in examples]
        while parts:
            some = [parts.popleft()]
            size = work(some[0][1])
            while parts and (size := size + work(parts[0][1])) <= SLICE:
                some.append(parts.popleft())
            self._slice = [(part, Future()) for _, part in some]
            if self._left:
                raise CancelledError
            lane.add(self._slice)
            for (number, part), (_, future) in zip(some, self._slice, strict=True):
                try:
                    found[number].append(future.result())
                except DataError as error:
                    raise DataError(
                        f"The model refused {f'row {number + 1}' if found[1:] else 'it'}: {error}"
                    ) from error
                self.done += work(part)
        self.found += (joined := list(map(_joined, found)))
        return joined
