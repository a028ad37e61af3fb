"""Building the Diff-Net that a recipe describes."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, fields
from typing import Any

import torch
from torch import nn

from ..data.examples import Example
from ..errors import RecipeError, opening_model
from ..modeling.configuration_diffnet import DiffNetConfig
from ..modeling.modeling_diffnet import DiffNetForStoryCloze
from ..modeling.pretrained_diffnet import load_encoder
from ..modeling.processing_diffnet import DiffNetProcessor
from ..modeling.words_diffnet import split_words
from ..recipes.keys import BiLSTMRecipe, DiffNetRecipe, Recipe, TransformerRecipe
from ..storage.adapter import SCALE
from .vectors import build_vocabulary

_LOSS_KEYS = ("cosine_loss_weight", "embedding_l2")
_SPECIAL_WORDS = 2
_KEYS = re.compile(r"\.(key|key_proj|k_proj|k_lin)$")


def config_settings(recipe: Recipe) -> dict[str, Any]:
    """The keys that a recipe and `DiffNetConfig` have in common."""
    names = {field.name for field in fields(DiffNetConfig)} - {"vocabulary_size"}
    return {key: value for key, value in asdict(recipe).items() if key in names}


def new_transformer(recipe: TransformerRecipe) -> DiffNetForStoryCloze:
    with opening_model(recipe.encoder):
        model = DiffNetForStoryCloze.from_encoder(
            recipe.encoder,
            revision=recipe.encoder_revision,
            nli_head=recipe.nli_head,
            dropout=recipe.dropout,
            **config_settings(recipe),
        )
    assert model.processor is not None
    model.processor.max_length = min(model.processor.max_length, recipe.max_length)
    return model


def new_bilstm(recipe: BiLSTMRecipe, rows: Sequence[Example]) -> DiffNetForStoryCloze:
    counts = Counter(word for row in rows for text in (*row["story"], *row["endings"]) for word in split_words(text))
    words, vectors, trained = build_vocabulary(counts, recipe)
    trained = _SPECIAL_WORDS if recipe.freeze_embeddings else trained
    settings: dict[str, Any] = {"words": words, "max_length": recipe.max_length, "layout": recipe.encoder_layout}
    if recipe.encoder:
        with opening_model(recipe.encoder):
            frozen, _, _ = load_encoder(recipe.encoder, nli_head=False, dropout=None, revision=recipe.encoder_revision)
            processor = DiffNetProcessor.from_encoder(
                recipe.encoder, with_story=recipe.encoder_reads_story, revision=recipe.encoder_revision, **settings
            )
    else:
        frozen, processor = None, DiffNetProcessor(**settings)
    config = DiffNetConfig(
        encoder_type="bilstm",
        encoder_config=frozen.config.to_dict() if frozen else None,
        layout=recipe.encoder_layout,
        vocabulary_size=len(words),
        trained_words=trained,
        embedding_size=vectors.shape[1],
        **config_settings(recipe),
    )
    model = DiffNetForStoryCloze(config, frozen)
    table = torch.from_numpy(vectors)
    model.encoder.vectors.load_state_dict({"trained.weight": table[:trained], "fixed": table[trained:]})
    model.processor = processor
    return model


def saved_architecture(saved: dict[str, Any], recipe: Recipe) -> dict[str, Any]:
    """A saved model's values for the recipe's keys that more training can't change."""
    config = DiffNetConfig.from_dict(saved)
    return {key: getattr(config, key) for key in config_settings(recipe) if key not in _LOSS_KEYS}


def adopt(model: DiffNetForStoryCloze, recipe: DiffNetRecipe) -> None:
    """Ready a saved model for more training."""
    if model.config.encoder_type != recipe.system:
        raise RecipeError(
            f"--from names a {model.config.encoder_type} model, and {recipe.name} is a {recipe.system} recipe."
        )
    assert model.processor is not None
    model.config.update(
        {"temperature": 1.0, "fit_line": None, "fault_lines": None}
        | {key: getattr(recipe, key) for key in _LOSS_KEYS if hasattr(recipe, key)}
    )
    model.processor.max_length = min(model.processor.max_length, recipe.max_length)


def _add_adapter(model: DiffNetForStoryCloze, recipe: TransformerRecipe) -> Any:
    """LoRA in place of the training of the unfrozen layers, on each of their matrices but the attention's keys."""
    from peft import LoraConfig, LoraModel

    transformer = model.encoder.transformer
    unfrozen = {
        part for part in model.encoder.layers().modules() if isinstance(part, nn.Linear) and part.weight.requires_grad
    }
    names = [name for name, part in transformer.named_modules() if part in unfrozen and not _KEYS.search(name)]
    if not names:
        raise RecipeError("lora_rank needs a layer to adapt. Lower frozen_fraction.")
    if model.head.nli:
        model.head.nli.requires_grad_(False)  # it is half the size of the adapter
    torch.manual_seed(recipe.seed)
    config = LoraConfig(r=recipe.lora_rank, lora_alpha=SCALE * recipe.lora_rank, target_modules=names)
    adapter = LoraModel(transformer, config, "default")
    for name in names:  # under autocast, PEFT would cast each input to float32 and back
        transformer.get_submodule(name).cast_input_dtype_enabled = False
    return adapter


def make_trainable(model: DiffNetForStoryCloze, recipe: DiffNetRecipe) -> Any:
    """Gives PEFT's handle on the adapter, if the recipe has one."""
    if not isinstance(recipe, TransformerRecipe):
        return None
    model.encoder.freeze(recipe.freeze_embeddings, round(recipe.frozen_fraction * len(model.encoder.layers())))
    adapter = _add_adapter(model, recipe) if recipe.lora_rank else None
    if recipe.gradient_checkpointing:
        if recipe.layout == "prose":
            raise RecipeError("The prose layout has no gradient checkpointing. Lower --batch-size in its place.")
        model.activation_checkpointing_enable({"use_reentrant": False})
        model.disable_input_require_grads()  # it would send gradients down through the frozen layers
    return adapter
