"""Faster float32 matrix products for scoring, on processors where PyTorch's usual library is slow.

PyTorch gives a linear layer to MKL, which leaves half of an AMD processor's AVX-512 unused. It gives a convolution to
oneDNN, which uses the full width. A 1×1 convolution is the same product.
"""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from .tensors_diffnet import can_read_values

# oneDNN builds a kernel for each new shape, which costs more than it saves on a story or two.
MIN_TOKENS = 256
# Below this gain MKL is kept, so that noise in the timing doesn't decide.
MIN_GAIN = 1.3


def _is_plain(tensor: Any) -> bool:
    """A quantised or sparse weight brings its own product."""
    return type(tensor) in (Tensor, nn.Parameter) and tensor.dtype == torch.float32 and tensor.layout == torch.strided


def _linear(states: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if not (_is_plain(states) and _is_plain(weight)) or states.shape[:-1].numel() < MIN_TOKENS:
        return functional.linear(states, weight, bias)
    # With the channels last, the tokens are a picture one pixel wide, and nothing is copied.
    picture = states.reshape(1, -1, 1, states.shape[-1]).permute(0, 3, 1, 2)
    # Dilation changes nothing in a 1×1 kernel. Without it, PyTorch on one thread gives the work back to MKL.
    products = functional.conv2d(picture, weight[:, :, None, None], bias, dilation=2)
    return products.permute(0, 2, 3, 1).reshape(*states.shape[:-1], -1)


def _seconds(product: Callable[..., Tensor], states: Tensor, weight: Tensor) -> float:
    started = time.perf_counter()
    product(states, weight, None)
    return time.perf_counter() - started


@cache
def onednn_is_faster() -> bool:
    """Timed once, in a few hundredths of a second. The two take turns, and each one's best time counts."""
    states, weight = (torch.ones(rows, 384, dtype=torch.float32, device="cpu") for rows in (2 * MIN_TOKENS, 768))
    rounds = [[_seconds(product, states, weight) for product in (functional.linear, _linear)] for _ in range(8)]
    usual, convolved = map(min, zip(*rounds, strict=True))
    return usual > MIN_GAIN * convolved


class _LinearAsConvolution(TorchFunctionMode):
    """It holds in one thread, inside its `with`. The layers stay stock, with their hooks and adapters."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _linear(*args) if func is functional.linear and len(args) == 3 else func(*args, **kwargs or {})


def faster_products(inputs: Tensor) -> AbstractContextManager[Any]:
    """The context in which to run a transformer on `inputs`. Training keeps MKL, so that a seed keeps its result."""
    scoring = can_read_values(inputs) and inputs.device.type == "cpu" and not torch.is_grad_enabled()
    suits = scoring and torch.backends.mkldnn.enabled and not torch.is_autocast_enabled("cpu")
    return _LinearAsConvolution() if suits and inputs.numel() >= MIN_TOKENS and onednn_is_faster() else nullcontext()
