"""Sharing a network between threads."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import RLock
from weakref import WeakKeyDictionary

import torch
from torch import nn

_TURNS: WeakKeyDictionary[nn.Module, RLock] = WeakKeyDictionary()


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
