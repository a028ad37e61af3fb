"""Sharing a network between threads, and sharing torch's threads between two batches."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from threading import Barrier, Lock, RLock
from typing import TypeVar
from weakref import WeakKeyDictionary

import torch
from torch import nn

Item = TypeVar("Item")
Result = TypeVar("Result")

_TURNS: WeakKeyDictionary[nn.Module, RLock] = WeakKeyDictionary()
_SETTING_THREADS = Lock()


@contextmanager
def scoring_with(model: nn.Module, shared: bool = False) -> Iterator[None]:
    """No gradients and no dropout. A model in the middle of training is left as it was.

    Callers take turns, unless the model is `shared`, which says that a pass changes nothing in it, and isn't training.
    """
    with ExitStack() as turn, torch.no_grad():
        turn.enter_context(_TURNS.setdefault(model, RLock()))
        training = [module for module in model.modules() if module.training]
        model.eval()
        if shared and not training:
            turn.close()
        try:
            yield
        finally:
            for module in training:
                module.training = True


def input_device(model: nn.Module) -> torch.device:
    """An offloaded model's first weights are on no device, and it moves its inputs itself."""
    return model.device if model.device.type != "meta" else torch.device("cpu")


def can_share_threads(device: torch.device) -> bool:
    with _SETTING_THREADS:
        return device.type == "cpu" and torch.get_num_threads() % 2 == 0


def side_by_side(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """As `map`, two items at once, each on half of torch's threads, with the caller's gradient and autocast settings.

    Threads that share one batch wait for each other after every operation, and all but one sit out the small ones.
    """
    if len(items) < 2:
        yield from map(work, items)
        return
    gradients, dtype, casts = torch.is_grad_enabled(), torch.get_autocast_dtype("cpu"), torch.is_autocast_enabled("cpu")
    both = Barrier(2)

    def start(threads: int) -> None:
        torch.get_num_threads()  # a thread's first use of torch would undo the next line
        torch.set_num_threads(threads)
        both.wait()

    def run(item: Item) -> Result:
        # The threads would share autocast's copies of the weights, and a gradient's rounding would depend on the race.
        with torch.set_grad_enabled(gradients), torch.autocast("cpu", dtype, casts, cache_enabled=False):
            return work(item)

    with ThreadPoolExecutor(2) as pool:
        with _SETTING_THREADS:
            threads = torch.get_num_threads()
            list(pool.map(start, [threads // 2] * 2))
            torch.set_num_threads(threads)  # it is also the number that any new thread starts with
        yield from pool.map(run, items)
