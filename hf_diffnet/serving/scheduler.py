"""Runs the system in one thread, on batches made of the rows of whichever requests are waiting."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from ..data.examples import Example
from ..errors import DataError
from ..systems.base import Prediction, System

Answer = dict[str, Any]
Waiting = tuple[Example, Future[Prediction]]

# A batch is answered all at once, so a larger one would keep its first client waiting.
BATCH_ENDINGS = 64


class Scheduler:
    """Work whose caller is cancelled is dropped."""

    def __init__(self, system: System) -> None:
        self.system = system
        self._waiting: deque[Waiting] = deque()
        self._thread = ThreadPoolExecutor(1, "scoring")  # one batch uses every core

    async def predict(self, rows: Sequence[Example]) -> list[Prediction]:
        futures: list[Future[Prediction]] = [Future() for _ in rows]
        self._waiting.extend(zip(rows, futures, strict=True))
        for _ in rows:  # a turn for each row, in case each needs a batch of its own
            self._thread.submit(self._score_next_batch)
        answers: list[Prediction] = []
        try:
            for future in futures:
                answers.append(await asyncio.wrap_future(future))
        except DataError as error:
            raise DataError(f"The model refused row {len(answers) + 1}: {error}") from error
        finally:
            for future in futures:
                future.cancel()
        return answers

    async def run(self, work: Callable[[System], Answer]) -> Answer:
        """Give `work` a turn alone with the system."""
        return await asyncio.wrap_future(self._thread.submit(work, self.system))

    def _score_next_batch(self) -> None:
        batch: list[Waiting] = []
        endings = 0
        while self._waiting:
            row, future = self._waiting[0]
            size = len(row["endings"])
            if batch and endings + size > BATCH_ENDINGS:
                break
            self._waiting.popleft()
            if future.set_running_or_notify_cancel():
                batch.append((row, future))
                endings += size
        if batch:
            self._score(batch)

    def _score(self, batch: Sequence[Waiting]) -> None:
        try:
            predictions = self.system.judge([row for row, _ in batch])
        except Exception as error:
            if len(batch) == 1:
                return batch[0][1].set_exception(error)
            for waiting in batch:  # a system doesn't say which row it refused
                self._score([waiting])
        else:
            for (_, future), prediction in zip(batch, predictions, strict=True):
                future.set_result(prediction)
