"""Runs the system in one thread, on batches made of the rows of whichever requests are waiting."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any

from ..data.examples import Example
from ..errors import DataError
from ..systems.base import System

Answer = dict[str, Any]
Waiting = tuple[Example, Future[Answer]]

# A batch is answered all at once, so a larger one would keep its first client waiting.
BATCH_ENDINGS = 64
# A row that is cut in a batch has the batch scored again, so one that might be cut goes alone.
LONG_CHARACTERS = 1_500


def _is_long(row: Example) -> bool:
    return sum(map(len, row["story"])) + max(map(len, row["endings"])) > LONG_CHARACTERS


class Scheduler:
    """Every answer whose input was cut for length has `"cut": True`. Work whose caller is cancelled is dropped."""

    def __init__(self, system: System, min_fit: float) -> None:
        self.system, self.min_fit = system, min_fit
        self._waiting: deque[Waiting] = deque()
        self._thread = ThreadPoolExecutor(1, "scoring")  # one, since tokenizers and `rows_cut` aren't thread-safe

    async def predict(self, rows: Sequence[Example]) -> list[Answer]:
        futures: list[Future[Answer]] = [Future() for _ in rows]
        self._waiting.extend(zip(rows, futures, strict=True))
        for _ in rows:  # a turn for each row, in case each needs a batch of its own
            self._thread.submit(self._score_next_batch)
        answers: list[Answer] = []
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

        def turn() -> Answer:
            before = self.system.rows_cut
            return work(self.system) | ({"cut": True} if self.system.rows_cut > before else {})

        return await asyncio.wrap_future(self._thread.submit(turn))

    def _score_next_batch(self) -> None:
        batch: list[Waiting] = []
        endings = 0
        while self._waiting:
            row, future = self._waiting[0]
            size = BATCH_ENDINGS if _is_long(row) else len(row["endings"])
            if batch and endings + size > BATCH_ENDINGS:
                break
            self._waiting.popleft()
            if future.set_running_or_notify_cancel():
                batch.append((row, future))
                endings += size
        if batch:
            self._score(batch)

    def _score(self, batch: Sequence[Waiting]) -> None:
        before = self.system.rows_cut
        try:
            predictions = self.system.predict([row for row, _ in batch], min_fit=self.min_fit)
            answers = list(islice(predictions, len(batch)))  # stops before its warning of cuts: the client is told
        except Exception as error:
            if len(batch) == 1:
                return batch[0][1].set_exception(error)
        else:
            cut = self.system.rows_cut - before
            if not cut or cut >= len(batch):
                for (_, future), answer in zip(batch, answers, strict=True):
                    future.set_result(answer | ({"cut": True} if cut else {}))
                return
        # A system doesn't say which row it refused or cut. Scoring each alone finds out.
        for waiting in batch:
            self._score([waiting])
