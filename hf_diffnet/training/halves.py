"""Training on the two halves of a batch side by side, with a result that doesn't depend on which is quicker."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from ..modeling.deberta_diffnet import is_deberta_v3
from ..modeling.transformer_diffnet import SHARED_LAYOUT_TYPES, TransformerEncoder
from ..systems.threads import can_share_threads, side_by_side


def can_halve(model: nn.Module, device: torch.device) -> bool:
    """Only with the encoders whose every random draw `_OwnDropout` knows. Checkpointing would draw again."""
    encoder = getattr(model, "encoder", None)
    if not isinstance(encoder, TransformerEncoder) or encoder.transformer.is_activation_checkpointing:
        return False
    config = encoder.transformer.config
    return can_share_threads(device) and (config.model_type in SHARED_LAYOUT_TYPES or is_deberta_v3(config))


class _OwnDropout(TorchFunctionMode):
    """Dropout from a generator of this thread's own. From torch's one, the threads would draw in any order."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.generator = np.random.default_rng(seed)  # it is over twice as fast as torch's

    def _dropout(self, states: Tensor, p: float, training: bool = True, inplace: bool = False) -> Tensor:
        if not (training and p):
            return states
        draws = torch.from_numpy(self.generator.random(tuple(states.shape), dtype=np.float32))
        return states * draws.ge_(p).div_(1 - p).to(states.dtype)

    def _attention(self, *tensors: Tensor, dropout_p: float, scale: float, **others: Any) -> Tensor:
        query, key, value, bias = tensors if len(tensors) == 4 else (*tensors, others["attn_mask"])
        return self._dropout((query * scale @ key.mT + bias).softmax(-1), dropout_p) @ value

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is functional.dropout:
            func = self._dropout
        elif func is functional.scaled_dot_product_attention and kwargs.get("dropout_p"):
            func = self._attention
        return func(*args, **kwargs)


def backward_in_halves(loss_of: Callable[[list[int]], Tensor], rows: list[int], weights: Collection[Tensor]) -> Tensor:
    """Add the gradient of the rows' loss to the weights', and give that loss. `loss_of` gives a part's share of it."""

    def run(half: tuple[list[int], int]) -> Tensor:
        with _OwnDropout(half[1]):
            loss = loss_of(half[0])
        loss.backward()
        return loss.detach()

    # Two numbers have the same sum in either order, and three may not. So an earlier pass's gradients wait aside.
    earlier = [(weight, weight.grad) for weight in weights if weight.grad is not None]
    for weight in weights:
        weight.grad = None
    first, second = side_by_side(run, [(rows[start::2], int(torch.randint(2**31, ()))) for start in (0, 1)])
    for weight, gradient in earlier:
        weight.grad = gradient.add_(weight.grad)
    return first + second
