"""A model that is stored as a LoRA adapter and a head, beside the name and commit of its encoder."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from ..errors import ModelError, RecipeError, opening_model
from ..files import write_json
from ..modeling.modeling_diffnet import DiffNetForStoryCloze
from .folder import ADAPTER, CARD, RECIPE, SCORES, new_model, read_json, read_manifest, read_trained_on

WEIGHTS = "adapter.safetensors"
# PEFT's lora_alpha over the rank.
SCALE = 2
_DOWN, _UP = ".lora_A.default.weight", ".lora_B.default.weight"


def save_adapter(
    folder: Path, model: DiffNetForStoryCloze, weights: Mapping[str, Tensor], encoder: str, revision: str | None
) -> None:
    """`weights` are those that were trained, under the names that they had in the model."""
    assert model.processor is not None
    config = model.config.own_settings()
    settings = {
        "encoder": os.path.abspath(encoder) if os.path.isdir(encoder) else encoder,
        "revision": revision,
        "max_length": model.processor.max_length,
        "nli_head": bool(config.pop("nli_labels")),
        "config": {key: value for key, value in config.items() if key not in ("encoder_config", "nli_activation")},
    }
    write_json(folder / ADAPTER, settings)
    save_file(dict(weights), folder / WEIGHTS)


@torch.no_grad()
def open_adapter(folder: Path, **options: Any) -> DiffNetForStoryCloze:
    """The encoder, downloaded if need be, with the adapter merged into it. `options` go to `from_encoder`."""
    saved, weights = read_json(folder / ADAPTER), load_file(folder / WEIGHTS)
    with opening_model(saved["encoder"]):
        model = DiffNetForStoryCloze.from_encoder(
            saved["encoder"], revision=saved["revision"], nli_head=saved["nli_head"], **saved["config"], **options
        )
    head = {name for name, _ in model.named_parameters() if name.startswith("head.") and ".nli." not in name}
    if not head <= weights.keys() or len(weights) == len(head):
        raise ModelError(f"{folder / WEIGHTS} is incomplete: it lacks the head or the adapter.")
    for name in head:
        model.get_parameter(name).copy_(weights[name])
    # Merged here, since importing PEFT would add a second or two to every answer.
    for layer in {name.removesuffix(_DOWN).removesuffix(_UP) for name in weights.keys() - head}:
        model.get_parameter(f"{layer}.weight").add_(weights[layer + _UP] @ weights[layer + _DOWN], alpha=SCALE)
    assert model.processor is not None
    model.processor.max_length, model.trained_on = saved["max_length"], read_trained_on(folder)
    return model


@torch.no_grad()
def unmerge_adapter(folder: Path, model: DiffNetForStoryCloze) -> None:
    """Move the adapter that `open_adapter` merged into the model's new LoRA layers, so that it goes on learning."""
    weights, own = load_file(folder / WEIGHTS), dict(model.named_parameters())
    for layer in (name.removesuffix(_DOWN) for name in weights if name.endswith(_DOWN)):
        down, up = weights[layer + _DOWN], weights[layer + _UP]
        if layer + _DOWN not in own or own[layer + _DOWN].shape != down.shape:
            raise RecipeError(f"To go on training that adapter, keep lora_rank={len(down)} and freeze no more layers.")
        own[f"{layer}.base_layer.weight"].sub_(up @ down, alpha=SCALE)
        own[layer + _DOWN].copy_(down)
        own[layer + _UP].copy_(up)


def write_merged(folder: Path, target: Path) -> dict[str, Any]:
    """Write the whole model, with the adapter's card, recipe and scores. Gives its manifest."""
    with new_model(target, "diffnet") as staging:
        open_adapter(folder).save_pretrained(staging)
        for name in (CARD, RECIPE, SCORES):
            if (folder / name).is_file():
                shutil.copyfile(folder / name, staging / name)
    return read_manifest(target, target)
