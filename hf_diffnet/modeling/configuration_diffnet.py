"""The settings of Diff-Net, in each of its forms."""

from dataclasses import fields
from difflib import get_close_matches
from typing import Any

from transformers import AutoConfig, PreTrainedConfig

from .files_diffnet import FORMAT_VERSION, check_format_version
from .layouts_diffnet import ONE_SEQUENCE_LAYOUTS

TASK = "story-cloze"

CHOICES = {
    "encoder_type": ("transformer", "bilstm"),
    "layout": ("ending-story", "story-ending", "shared", "story-first", "prose"),
    "head": ("diffnet", "linear"),
    "attention": ("modified", "original", "dot", "mean", "sharp"),
    "activation": ("selu", "tanh"),
}
MATCH_FEATURES = ("end-end", "end-story", "fuzzy")
BERT_LARGE = {
    "model_type": "bert",
    "hidden_size": 1024,
    "num_hidden_layers": 24,
    "num_attention_heads": 16,
    "intermediate_size": 4096,
}
AUTO_MAP = {
    "AutoConfig": "configuration_diffnet.DiffNetConfig",
    "AutoModel": "modeling_diffnet.DiffNetForStoryCloze",
    "AutoModelForMultipleChoice": "modeling_diffnet.DiffNetForStoryCloze",
    "AutoProcessor": "processing_diffnet.DiffNetProcessor",
}
CUSTOM_PIPELINES = {TASK: {"impl": "pipeline_diffnet.StoryClozePipeline", "pt": ["AutoModel"], "type": "text"}}
_BASE_KEYWORDS = {"attn_implementation", "name_or_path", "num_labels", "output_attentions", "torch_dtype", "auto_map"}


class DiffNetConfig(PreTrainedConfig):
    """The settings of a Diff-Net. The defaults are the paper's BERT-large with the discriminative module.

    Args:
        encoder_type: `transformer`, or `bilstm` for equations 2 to 7.
        encoder_config: The transformer's config. Beside a BiLSTM, it is the frozen BERT of equation 16.
        layout: How the transformer reads a row: once for each ending, as `ending-story` or `story-ending`,
            or the story once for all its endings, which it attends to (`shared`) or doesn't (`story-first`).
            `prose` takes text of any length and finds conflicts; see `readings_diffnet.py`.
        head: `diffnet`, or `linear` for one layer on the first token, the paper's "BERT".
        match_module: Equations 8 and 9.
        discriminative_module: Equations 10 and 11.
        attention: What both modules use. `modified` is Algorithm 1; see `attention_diffnet.py` for the rest.
        cosine_loss_weight: The weight of equation 15 in the loss.
        nli_labels: The classes of an NLI classifier, contradiction first, whose verdict is added to the score.
        temperature: Divides the logits, so that their softmax is calibrated. The loss ignores it.
        trained_words: How many of the BiLSTM's `vocabulary_size` words, from the first, have trainable vectors.
        embedding_l2: The weight of the sum of squares of those vectors in the loss.
        fit_loss_weight: The weight of a binary cross-entropy on each ending alone. Above 0, the model has a fit.
        fit_line: The slope and intercept that turn a logit into the log-odds of that fit, once it is calibrated.
        fault_lines: In the `prose` layout, the same for the log-odds of a misfit, and for those of a conflict.
    """

    model_type = "diffnet"

    format_version: int = FORMAT_VERSION
    encoder_type: str = "transformer"
    encoder_config: Any = None
    layout: str = "ending-story"

    head: str = "diffnet"
    match_module: bool = False
    discriminative_module: bool = True
    attention: str = "modified"
    activation: str = "selu"
    head_dropout: float = 0.1
    cosine_loss_weight: float = 1.0
    nli_labels: int = 0
    nli_activation: str = "gelu"
    temperature: float = 1.0

    vocabulary_size: int = 2
    trained_words: int = 2
    embedding_size: int = 300
    lstm_size: int = 200
    embedding_dropout: float = 0.5
    embedding_l2: float = 0.001
    match_features: Any = MATCH_FEATURES

    fit_loss_weight: float = 0.0
    fit_line: Any = None
    fault_lines: Any = None

    def __post_init__(self, **kwargs: Any) -> None:
        check_format_version(self.format_version, "The model's config")
        if self.transformers_version is None:  # typed by someone, not read from a file that transformers wrote
            self._refuse_unknown(set(kwargs) - _BASE_KEYWORDS)
        # transformers asks for `trust_remote_code` wherever it sees this entry. The installed class needs none.
        if not type(self).__module__.startswith("transformers_modules"):
            kwargs.pop("custom_pipelines", None)

        # Kept as a dict: a live config would have its attention implementation reset, and then ignore the mask.
        if isinstance(self.encoder_config, PreTrainedConfig):
            self.encoder_config = self.encoder_config.to_dict()
        if self.encoder_config is None and self.encoder_type == "transformer":
            self.encoder_config = BERT_LARGE
        if self.encoder_config is not None:
            private = ("_name_or_path", "architectures", "id2label", "label2id", "dtype")
            self.encoder_config = {key: value for key, value in self.encoder_config.items() if key not in private}
        self.match_features = list(self.match_features)
        self.check()
        super().__post_init__(**kwargs)

    def _refuse_unknown(self, names: set[str]) -> None:
        for name in sorted(names):
            close = get_close_matches(name, [field.name for field in fields(self)], n=1)
            raise ValueError(
                f"DiffNetConfig has no setting {name!r}." + (f" Did you mean {close[0]!r}?" if close else "")
            )

    def check(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} is {getattr(self, name)!r}, and must be one of: {', '.join(choices)}.")
        if not set(self.match_features) <= set(MATCH_FEATURES):
            raise ValueError(f"match_features is {self.match_features}, and may hold: {', '.join(MATCH_FEATURES)}.")
        if not self.temperature > 0:
            raise ValueError(f"temperature is {self.temperature}, and must be above 0.")
        if self.encoder_type == "bilstm" and (self.nli_labels or self.layout in ONE_SEQUENCE_LAYOUTS):
            raise ValueError("An NLI head and a layout that reads the story once need a transformer encoder.")
        if self.layout == "prose" and not self.fit_loss_weight:
            raise ValueError("The prose layout judges each ending alone. Set fit_loss_weight above 0, and head=linear.")
        if self.fit_loss_weight and (self.head != "linear" or self.layout == "shared" or self.encoder_type == "bilstm"):
            raise ValueError(
                "A fit must depend on no other ending. With fit_loss_weight above 0, use a transformer, head=linear "
                "and any layout but shared."
            )

    def own_settings(self) -> dict[str, Any]:
        """Those that this class adds to transformers' own."""
        return {name: getattr(self, name) for name in DiffNetConfig.__annotations__}

    def fit_from_logits(self) -> list[float] | None:
        """The `fit_line` or, before calibration, the line that undoes the temperature. None without a fit."""
        return list(self.fit_line or (self.temperature, 0.0)) if self.fit_loss_weight else None

    @property
    def compares_tokens(self) -> bool:
        return self.head == "diffnet" and (self.match_module or self.discriminative_module)

    @property
    def matches_story(self) -> bool:
        """Whether the head reads the story's states."""
        return self.head == "diffnet" and self.match_module and self.attention != "mean"

    def transformer_config(self) -> PreTrainedConfig:
        return AutoConfig.for_model(**self.encoder_config)

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "auto_map": dict(AUTO_MAP), "custom_pipelines": CUSTOM_PIPELINES}

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Any:
        return super().from_dict({"transformers_version": "", **config_dict}, **kwargs)
