"""A model that is stored as a LoRA adapter and a head, beside the name and commit of its encoder.

The adapter is in PEFT's form. Its base is `DiffNetForStoryCloze.from_encoder`, with the settings in `config.json`.
"""

import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from ..errors import ModelError, RecipeError, opening_model
from ..files import StrPath, write_json
from ..modeling.configuration_diffnet import DiffNetConfig
from ..modeling.files_diffnet import PEFT_CONFIG, split_hub_options
from ..modeling.modeling_diffnet import DiffNetForStoryCloze
from ..modeling.rows_diffnet import PROCESSOR_FILE
from .folder import (
    ADAPTER_1,
    CARD,
    CONFIG,
    PEFT_WEIGHTS,
    RECIPE,
    SCORES,
    new_model,
    read_adapter,
    read_json,
    read_manifest,
    read_trained_on,
)

# PEFT's lora_alpha over the rank.
SCALE = 2
_DOWN, _UP = ".lora_A.default.weight", ".lora_B.default.weight"
_PREFIX = "base_model.model."
_FROM_ENCODER = {"encoder_config", "nli_labels", "nli_activation"}


def save_adapter(
    folder: Path, model: DiffNetForStoryCloze, weights: Mapping[str, Tensor], encoder: str, revision: str | None
) -> None:
    """`weights` are those that were trained, under the names that they had in the model."""
    from peft import LoraConfig

    assert model.processor is not None
    layers = sorted(name.removesuffix(_DOWN) for name in weights if name.endswith(_DOWN))
    rank = len(weights[layers[0] + _DOWN])
    lora = LoraConfig(
        base_model_name_or_path=os.path.abspath(encoder) if os.path.isdir(encoder) else encoder,
        revision=revision,
        r=rank,
        lora_alpha=SCALE * rank,
        modules_to_save=sorted({f"head.{name.split('.')[1]}" for name in weights if name.startswith("head.")}),
        inference_mode=True,
    )
    lora.target_modules = layers  # the constructor would make them a set, whose order differs between runs
    lora.save_pretrained(str(folder))
    renamed = {_PREFIX + name.replace(".default.", "."): weight for name, weight in weights.items()}
    save_file(renamed, folder / PEFT_WEIGHTS, {"format": "pt"})
    # No `auto_map`, since the folder carries no code.
    write_json(folder / CONFIG, {"model_type": model.config.model_type, **model.config.own_settings()})
    write_json(folder / PROCESSOR_FILE, {k: v for k, v in model.processor.to_dict().items() if k != "auto_map"})


def _weights(folder: Path) -> dict[str, Tensor]:
    """As `save_adapter` got them, which is how the first format kept them."""
    if (folder / ADAPTER_1).is_file():
        return load_file(folder / "adapter.safetensors")
    lora, weights = read_json(folder / PEFT_CONFIG), {}
    for stored, weight in load_file(folder / PEFT_WEIGHTS).items():
        name = stored.removeprefix(_PREFIX).replace(".lora_A.weight", _DOWN).replace(".lora_B.weight", _UP)
        weights[name] = weight * (lora["lora_alpha"] / lora["r"] / SCALE) if name.endswith(_UP) else weight
    return weights


@torch.no_grad()
def open_adapter(folder: Path, **hub: Any) -> DiffNetForStoryCloze:
    """The encoder, downloaded with the options `hub` if need be, with the adapter merged into it."""
    saved, weights = read_adapter(folder), _weights(folder)
    settings = {key: saved["config"][key] for key in saved["config"].keys() & DiffNetConfig.__annotations__}
    with opening_model(saved["encoder"]):
        model = DiffNetForStoryCloze.from_encoder(
            saved["encoder"],
            nli_head=saved["nli_head"],
            **{key: settings[key] for key in settings.keys() - _FROM_ENCODER},
            **hub | {"revision": saved["revision"]},
        )
    head = {name for name, _ in model.named_parameters() if name.startswith("head.") and ".nli." not in name}
    if not head <= weights.keys() or len(weights) == len(head):
        raise ModelError(f"{folder} is incomplete: its weights lack the head or the adapter.")
    for name in head:
        model.get_parameter(name).copy_(weights[name])
    # Merged here, since importing PEFT would add a second or two to every answer.
    for layer in {name.removesuffix(_DOWN).removesuffix(_UP) for name in weights.keys() - head}:
        model.get_parameter(f"{layer}.weight").add_(weights[layer + _UP] @ weights[layer + _DOWN], alpha=SCALE)
    assert model.processor is not None
    model.processor.max_length, model.trained_on = saved["max_length"], read_trained_on(folder)
    model.name_or_path = str(folder)  # PEFT records it as the base of a further adapter
    return model


def load_as_pretrained(stock: Callable[..., Any], name: StrPath, options: dict[str, Any]) -> tuple[Any, Any]:
    """`from_pretrained` for an adapter. `stock` is transformers' own, which applies `options` to the merged weights."""
    hub, options = split_hub_options(options)
    folder = Path(name, hub.pop("subfolder", ""))
    read_manifest(folder, name)
    merged = open_adapter(folder, **hub)
    # An Auto class passes this when it was given someone's PEFT folder, whose base is this adapter.
    further = (options.pop("adapter_kwargs", None) or {}).get("_adapter_model_path", name)
    if options.get("config") is None:
        config, options = DiffNetConfig.from_dict(merged.config.to_dict(), **options, return_unused_kwargs=True)
        options["config"] = config
    model, info = stock(None, state_dict=merged.state_dict(), **options)
    model.processor, model.trained_on, model.name_or_path = merged.processor, merged.trained_on, merged.name_or_path
    if further != name:
        model.load_adapter(further, adapter_kwargs={"token": hub.get("token")})
    return model, info


@torch.no_grad()
def unmerge_adapter(folder: Path, model: DiffNetForStoryCloze) -> None:
    """Move the adapter that `open_adapter` merged into the model's new LoRA layers, so that it goes on learning."""
    weights, own = _weights(folder), dict(model.named_parameters())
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
