"""What makes a transformer train faster on a CPU: quicker operations, and the halves of a batch side by side.

The trained weights depend on the seed, and never on which thread is quicker.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, Lock
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from ..environment import cpu_has
from ..modeling.deberta_diffnet import is_deberta_v3
from ..modeling.transformer_diffnet import SHARED_LAYOUT_TYPES, TransformerEncoder

HAS_AMX = cpu_has("amx_bf16")
# Transposing this many tokens at a time stays in the processor's cache.
BLOCK_TOKENS = 128
_SETTING_THREADS = Lock()


def has_own_operations(model: nn.Module, device: torch.device) -> bool:
    """Whether `OwnOperations` knows every random draw of this encoder. Gradient checkpointing would draw again."""
    encoder = getattr(model, "encoder", None)
    if not isinstance(encoder, TransformerEncoder) or encoder.transformer.is_activation_checkpointing:
        return False
    config = encoder.transformer.config
    return device.type == "cpu" and (config.model_type in SHARED_LAYOUT_TYPES or is_deberta_v3(config))


def draw_seed() -> int:
    return int(torch.randint(2**31, ()))


class _Bf16Linear(torch.autograd.Function):
    """The weight's gradient has a transposed left side, which AMX multiplies at under half its rate. So copy it."""

    @staticmethod
    def forward(context: Any, states: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(states, weight)
        return functional.linear(states, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        states, weight = context.saved_tensors
        transposed = torch.cat([block.T for block in gradient.flatten(0, -2).split(BLOCK_TOKENS)], 1)
        of_states = gradient @ weight if context.needs_input_grad[0] else None
        return of_states, transposed @ states.flatten(0, -2), transposed.sum(1)


class OwnOperations(TorchFunctionMode):
    """Replaces torch's dropout and, on AMX, its bf16 linear layer, in the thread that enters it.

    It has a generator of its own, since two threads would draw from torch's in any order.
    """

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.generator = np.random.PCG64(seed)

    def _dropout(self, states: Tensor, p: float, training: bool = True, inplace: bool = False) -> Tensor:
        if not (training and p):
            return states
        # Each 64-bit number serves four values, so `p` is rounded down to a multiple of 1/65536.
        draws = torch.from_numpy(self.generator.random_raw(states.numel() // 4 + 1).view(np.int16)[: states.numel()])
        return states * draws.view(states.shape).ge_(int(p * 2**16) - 2**15).to(states.dtype).div_(1 - p)

    def _attention(self, *tensors: Tensor, dropout_p: float, scale: float, **others: Any) -> Tensor:
        query, key, value, bias = tensors if len(tensors) == 4 else (*tensors, others["attn_mask"])
        return self._dropout((query * scale @ key.mT + bias).softmax(-1), dropout_p) @ value

    def _linear(self, states: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        in_bf16 = torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu") == torch.bfloat16
        if bias is None or not (in_bf16 and weight.requires_grad):
            return functional.linear(states, weight, bias)
        return _Bf16Linear.apply(states.bfloat16(), weight.bfloat16(), bias.bfloat16())

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is functional.dropout:
            func = self._dropout
        elif func is functional.scaled_dot_product_attention and kwargs.get("dropout_p"):
            func = self._attention
        elif func is functional.linear and HAS_AMX:
            func = self._linear
        return func(*args, **kwargs)


def can_share_threads(device: torch.device) -> bool:
    with _SETTING_THREADS:
        return device.type == "cpu" and torch.get_num_threads() % 2 == 0


def side_by_side(work: Callable[[Any], Tensor], items: Sequence[Any]) -> Iterator[Tensor]:
    """As `map`, two items at once, each on half of torch's threads, with the caller's gradient and autocast settings.

    Threads that share one batch wait for each other after every operation, and all but one sit out the small ones.
    """
    gradients, dtype, casts = torch.is_grad_enabled(), torch.get_autocast_dtype("cpu"), torch.is_autocast_enabled("cpu")
    both = Barrier(2)

    def start(threads: int) -> None:
        torch.get_num_threads()  # a thread's first use of torch would undo the next line
        torch.set_num_threads(threads)
        both.wait()

    def run(item: Any) -> Tensor:
        # The threads would share autocast's copies of the weights, and a gradient's rounding would depend on the race.
        with torch.set_grad_enabled(gradients), torch.autocast("cpu", dtype, casts, cache_enabled=False):
            return work(item)

    with ThreadPoolExecutor(2) as pool:
        with _SETTING_THREADS:
            threads = torch.get_num_threads()
            list(pool.map(start, [threads // 2] * 2))
            torch.set_num_threads(threads)  # it is also the number that any new thread starts with
        yield from pool.map(run, items)


def backward_in_halves(loss_of: Callable[[list[int]], Tensor], rows: list[int], weights: Collection[Tensor]) -> Tensor:
    """Add the gradient of the rows' loss to the weights', and give that loss. `loss_of` gives a part's share of it."""

    def run(half: tuple[list[int], int]) -> Tensor:
        with OwnOperations(half[1]):
            loss = loss_of(half[0])
        loss.backward()
        return loss.detach()

    # Two numbers have the same sum in either order, and three may not. So an earlier pass's gradients wait aside.
    earlier = [(weight, weight.grad) for weight in weights if weight.grad is not None]
    for weight in weights:
        weight.grad = None
    first, second = side_by_side(run, [(rows[start::2], draw_seed()) for start in (0, 1)])
    for weight, gradient in earlier:
        weight.grad = gradient.add_(weight.grad)
    return first + second
