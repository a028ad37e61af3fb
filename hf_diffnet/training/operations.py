"""Quicker forms of the operations that are slow when a transformer trains on a CPU."""

from collections.abc import Callable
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


def has_own_operations(model: nn.Module, device: torch.device) -> bool:
    """Only with the encoders whose every random draw `OwnOperations` knows. Checkpointing would draw again."""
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
    """It holds in one thread, and has its own generator: from torch's one, two threads would draw in any order."""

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
