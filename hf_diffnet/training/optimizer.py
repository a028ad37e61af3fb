"""AdamW, and its state as named tensors."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from .checkpoints import Tensors
from .settings import LoopRecipe


def make_optimizer(weights: Mapping[str, nn.Parameter], recipe: LoopRecipe, device: torch.device) -> Any:
    """The new head may have its own rate. Biases and layer norms get no weight decay."""
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for name, weight in weights.items():
        is_new = name.startswith("head.") and not name.startswith("head.nli.")
        rate = recipe.head_learning_rate if is_new and recipe.head_learning_rate else recipe.learning_rate
        groups.setdefault((rate, recipe.weight_decay if weight.dim() > 1 else 0.0), []).append(weight)
    parameters = [{"params": members, "lr": rate, "weight_decay": decay} for (rate, decay), members in groups.items()]
    return torch.optim.AdamW(parameters, fused=device.type in ("cpu", "cuda"))


def optimizer_state(optimizer: Any, weights: Mapping[str, nn.Parameter]) -> Tensors:
    return {
        f"{name}:{key}": value.cpu().contiguous()
        for name, weight in weights.items()
        for key, value in optimizer.state.get(weight, {}).items()
    }


def load_optimizer_state(optimizer: Any, weights: Mapping[str, nn.Parameter], tensors: Tensors) -> None:
    numbers = {id(weight): n for n, weight in enumerate(w for group in optimizer.param_groups for w in group["params"])}
    state: dict[int, Tensors] = {}
    for full_name, tensor in tensors.items():
        name, key = full_name.split(":")
        state.setdefault(numbers[id(weights[name])], {})[key] = tensor.clone()
    optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
