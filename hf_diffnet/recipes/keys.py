"""Every key of a recipe, with its default and its range. `docs/training.md` says what each does.

A stored recipe that lacks a key gets the default, so a default never changes once it is released.
"""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

RECIPE_FORMAT = 1
GLOVE = "hub:stanfordnlp/glove/glove.840B.300d.zip"
LSTM = "lstm"

Count = Annotated[int, Field(ge=0, lt=2**31)]
Positive = Annotated[int, Field(ge=1, lt=2**31)]
Weight = Annotated[float, Field(ge=0, le=1e12)]
Rate = Annotated[float, Field(gt=0, le=1e30)]
Share = Annotated[float, Field(ge=0, le=1)]
Fraction = Annotated[float, Field(ge=0, le=0.999)]
Feature = Literal["end-end", "end-story", "fuzzy"]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The settings of a training run. `load_recipe` gives the subclass for its `system`, with every value checked."""

    __pydantic_config__ = ConfigDict(str_min_length=1, allow_inf_nan=False)

    system: str
    name: str = "custom"
    seed: Count = 0
    validation_fraction: Fraction = 0.1
    split_seed: Count = 0


@dataclass(frozen=True, kw_only=True)
class LoopRecipe(Recipe):
    epochs: Positive = 3
    max_steps: Positive | None = None
    patience: Positive = 2
    keep_last_epoch: bool = False
    batch_size: Positive = 16
    gradient_accumulation: Positive = 1
    group_by_length: bool = True
    learning_rate: Rate = 2e-5
    head_learning_rate: Rate | None = None
    weight_decay: Weight = 0.0
    warmup: Fraction = 0.0
    schedule: Literal["linear", "exponential"] = "linear"
    epoch_decay: Share = 0.8
    max_grad_norm: Rate = 1.0
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    checkpoint_steps: Positive = 50
    keep_checkpoints: Positive = 2


@dataclass(frozen=True, kw_only=True)
class DiffNetRecipe(LoopRecipe):
    max_length: Annotated[int, Field(ge=8, le=8192)] = 512
    head: Literal["diffnet", "linear"] = "diffnet"
    match_module: bool = False
    discriminative_module: bool = True
    attention: Literal["modified", "original", "dot", "mean", "sharp"] = "modified"
    activation: Literal["selu", "tanh"] = "selu"
    head_dropout: Fraction = 0.1
    cosine_loss_weight: Weight = 1.0
    freeze_embeddings: bool = False
    calibrate: bool = True
    encoder_revision: str | None = None


@dataclass(frozen=True, kw_only=True)
class TransformerRecipe(DiffNetRecipe):
    encoder: str = "google-bert/bert-large-uncased"
    layout: Literal["ending-story", "story-ending", "shared", "story-first", "prose"] = "ending-story"
    nli_head: bool | None = False
    frozen_fraction: Share = 0.0
    dropout: Fraction | None = None
    gradient_checkpointing: bool = False
    lora_rank: Annotated[int, Field(ge=0, le=1024)] = 0
    adapter_only: bool = False
    junk_endings: Annotated[int, Field(ge=0, le=16)] = 0
    variation: Share = 0.0
    fit_loss_weight: Weight = 0.0
    passages: Positive = 2400
    written_lessons: Weight = 0.0


@dataclass(frozen=True, kw_only=True)
class BiLSTMRecipe(DiffNetRecipe):
    vectors: str = GLOVE
    vocabulary_size: Positive = 100_000
    lowercase: bool = False
    lstm_size: Positive = 200
    embedding_dropout: Fraction = 0.5
    embedding_l2: Weight = 0.001
    match_features: list[Feature] = field(default_factory=lambda: ["end-end", "end-story", "fuzzy"])
    encoder: str | None = None
    encoder_reads_story: bool = True
    encoder_layout: Literal["ending-story", "story-ending"] = "ending-story"


@dataclass(frozen=True, kw_only=True)
class UWRecipe(Recipe):
    authors_code: bool = False


@dataclass(frozen=True, kw_only=True)
class StyleRecipe(UWRecipe):
    c_values: list[Rate] = field(default_factory=lambda: [0.01, 0.001, 0.005, 0.02, 0.05])


@dataclass(frozen=True, kw_only=True)
class LanguageModelRecipe(LoopRecipe, UWRecipe):
    language_model: str = LSTM
    corpus: str = "rocstories:train"
    corpus_validation_fraction: Fraction = 0.02
    lstm_size: Positive = 512
    min_count: Positive = 3
    sampled_words: Count = 0
    dropout: Fraction = 0.4


@dataclass(frozen=True, kw_only=True)
class StyleLanguageModelRecipe(LanguageModelRecipe, StyleRecipe):
    pass


SYSTEMS: dict[str, type[Recipe]] = {
    "transformer": TransformerRecipe,
    "bilstm": BiLSTMRecipe,
    "style": StyleRecipe,
    "lm": LanguageModelRecipe,
    "pmi": LanguageModelRecipe,
    "style-lm": StyleLanguageModelRecipe,
}
