"""What passes between the processor, the encoders and the head."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

IGNORED_LABEL = -100


class Encoded(NamedTuple):
    """What an encoder tells the head about a batch of stories."""

    summary: Tensor  # (stories, endings, size): H^E, or the first token's state
    endings: Tensor  # (stories, endings, tokens, H)
    story: tuple[Tensor, Tensor] | None  # for the match module: (stories, 1 or endings, tokens, H), and their mask
    hidden_states: tuple[Tensor, ...] | None = None


def as_dtype(name: torch.dtype | str) -> torch.dtype:
    dtype = getattr(torch, name, None) if isinstance(name, str) else name
    if not isinstance(dtype, torch.dtype) or not dtype.is_floating_point:
        raise ValueError(f"dtype is {name!r}, and must be one such as float32, bfloat16 or float16.")
    return dtype


def can_read_values(tensor: Tensor) -> bool:
    """False where reading a value would stall a TPU, or be frozen into an exported graph."""
    return tensor.device.type != "xla" and not torch.jit.is_tracing() and not torch.compiler.is_compiling()


def take_tokens(states: Tensor, index: Tensor) -> Tensor:
    """From `states` (rows, L, H), the tokens `index` (rows, W), as (rows, W, H)."""
    return states.gather(1, index[..., None].expand(-1, -1, states.shape[-1]))


def check_shapes(inputs: Mapping[str, Tensor | None], expected: Mapping[str, str]) -> None:
    """Refuse tensors that are missing, or whose dimensions of the same name differ in size."""
    if torch.jit.is_tracing():
        return
    advice = "Make the batch with this model's DiffNetProcessor and return_tensors='pt'."
    sizes: dict[str, tuple[int, str]] = {}
    for name, dimensions in expected.items():
        tensor, names = inputs.get(name), dimensions.split(", ")
        if not isinstance(tensor, Tensor):
            found = "is missing" if tensor is None else f"is a {type(tensor).__name__}"
            raise ValueError(f"{name} {found}, and must be a tensor of shape ({dimensions}). {advice}")
        if tensor.dim() != len(names):
            raise ValueError(f"{name} has shape {tuple(tensor.shape)}, and must have ({dimensions}). {advice}")
        for dimension, size in zip(names, tensor.shape, strict=True):
            known, source = sizes.setdefault(dimension, (size, name))
            if size != known:
                raise ValueError(
                    f"{name} has shape {tuple(tensor.shape)}, "
                    f"with {size} {dimension} where {source} has {known}. {advice}"
                )
