"""Two batches at once, each on half of torch's threads.

Threads that share one batch wait for each other after every operation, and all but one sit out the small ones.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")


def can_share_threads(device: torch.device) -> bool:
    return device.type == "cpu" and torch.get_num_threads() % 2 == 0


def side_by_side(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """As `map`. The work has the caller's settings for gradients and autocast, which torch keeps for each thread."""
    if len(items) < 2:
        yield from map(work, items)
        return
    threads, gradients = torch.get_num_threads(), torch.is_grad_enabled()
    dtype, casts = torch.get_autocast_dtype("cpu"), torch.is_autocast_enabled("cpu")

    def start() -> None:
        torch.get_num_threads()  # a thread's first use of torch would undo the next line
        torch.set_num_threads(threads // 2)

    def run(item: Item) -> Result:
        # The threads would share autocast's copies of the weights, and a gradient's rounding would depend on the race.
        with torch.set_grad_enabled(gradients), torch.autocast("cpu", dtype, casts, cache_enabled=False):
            return work(item)

    try:
        with ThreadPoolExecutor(2, initializer=start) as pool:
            yield from pool.map(run, items)
    finally:
        torch.set_num_threads(threads)  # it is also the number that any new thread starts with
