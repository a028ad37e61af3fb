"""Diff-Net (Cui et al., AAAI 2020): an encoder, the head, and the loss."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import PreTrainedModel
from transformers import initialization as init
from transformers.utils import ModelOutput

from .bilstm_diffnet import BiLSTMEncoder
from .configuration_diffnet import DiffNetConfig
from .files_diffnet import (
    TRAINED_ON,
    UNRECORDED,
    hub_options,
    read_json,
    save_code,
    split_hub_options,
    stored_kind,
    write_trained_on,
)
from .head_diffnet import DiffNetHead, Highway, cosine_loss, fit_loss
from .pipeline_diffnet import StoryClozePipeline  # noqa: F401  # transformers copies only the files imported from here
from .pretrained_diffnet import SAFE_LOADING, load_encoder, refuse_missing
from .processing_diffnet import PROCESSOR_FILE, DiffNetProcessor
from .prose_diffnet import read, verdicts
from .tensors_diffnet import IGNORED_LABEL, as_dtype, can_read_values, check_shapes
from .transformer_diffnet import TransformerEncoder

DEFAULT_ENCODER = "google-bert/bert-large-uncased"
_PUSH_OPTIONS = (
    "repo_id", "token", "private", "revision", "tags", "commit_message", "commit_description", "create_pr", "overwrite",
    "keep_card", "public", "with_hashes",
)  # fmt: skip
# Below a story's other logits by this much, an ending that it lacks has a probability of 1e-13.
_ABSENT_GAP = 30.0


@dataclass
class DiffNetOutput(ModelOutput):
    """`logits` is (stories, endings). An ending that a story doesn't have gets float32's lowest value.

    `hidden_states` has the embeddings and each layer's output, as (sequences, tokens, size). As in a stock
    multiple-choice model there is a sequence for each story and ending, unless the layout reads the story once.

    In the `prose` layout, `conflict_logits` has the log-odds that each ending breaks a fact, and `conflict_sentences`
    (stories, endings, 2) the numbers, from 1, of the ending's sentence and of the story's sentence that it breaks.
    """

    loss: Tensor | None = None
    logits: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None
    conflict_logits: Tensor | None = None
    conflict_sentences: Tensor | None = None


class DiffNetForStoryCloze(PreTrainedModel):
    """Scores each ending of a story.

    It keeps its `processor` and `trained_on`, the hashes of its training stories, so that `save_pretrained` and
    `push_to_hub` write a folder that predicts on its own.
    """

    config_class = DiffNetConfig
    base_model_prefix = "diffnet"
    supports_gradient_checkpointing = True
    accepts_loss_kwargs = False
    _supports_sdpa = True
    _no_split_modules = ["DiffNetHead"]

    def __init__(self, config: DiffNetConfig, transformer: nn.Module | None = None) -> None:
        super().__init__(config)
        config.check()
        if config.encoder_type == "bilstm":
            self.main_input_name = "ending_ids"
        self.encoder = (BiLSTMEncoder if config.encoder_type == "bilstm" else TransformerEncoder)(config, transformer)
        self.head = DiffNetHead(config, self.encoder.summary_size, self.encoder.token_size)
        self.processor: DiffNetProcessor | None = None
        self.trained_on: frozenset[str] = frozenset()
        self.post_init()
        self._freeze_features()

    def __setattr__(self, name: str, value: Any) -> None:
        # PEFT sets this just before it wraps what it will train and save. A model from no folder has a new head.
        if name == "peft_config" and not self.name_or_path:
            for adapter in value.values():
                self.head.join_adapter(adapter)
        super().__setattr__(name, value)

    def _freeze_features(self) -> None:
        if isinstance(self.encoder, BiLSTMEncoder) and self.encoder.frozen:
            self.encoder.frozen.requires_grad_(False)

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        """Keras's defaults, which the paper had: Glorot inputs, orthogonal recurrence, a forget bias of 1."""
        if module is self.head.score and self.config.encoder_type == "transformer":
            init.normal_(module.weight, std=0.001 if self.config.nli_labels else 0.02)  # leave the NLI verdict audible
        elif self.config.layout == "prose" and module is self.head.faults:
            init.normal_(self.head.faults.weight, std=0.001)
            init.constant_(self.head.faults.bias, -5.0)  # few tokens are at fault
        elif isinstance(module, nn.Linear):
            init.xavier_uniform_(module.weight)
            if module.bias is not None:
                is_gate = isinstance(self.head.highway, Highway) and module is self.head.highway.gate
                init.constant_(module.bias, -2.0 if is_gate else 0.0)
        elif isinstance(module, nn.Embedding):
            init.uniform_(module.weight, -0.05, 0.05)
        elif isinstance(module, nn.LSTM):
            init.xavier_uniform_(module.weight_ih_l0)
            init.orthogonal_(module.weight_hh_l0)
            init.zeros_(module.bias_hh_l0)
            init.copy_(module.bias_ih_l0, torch.tensor([0.0, 1.0, 0.0, 0.0]).repeat_interleave(module.hidden_size))

    def train(self, mode: bool = True) -> "DiffNetForStoryCloze":
        """Set the mode, as on any module. Another loop, such as `Trainer`'s, records no stories, so that is noted."""
        if mode:
            self.trained_on |= {UNRECORDED}
        return super().train(mode)

    def get_input_embeddings(self) -> nn.Module:
        return self.encoder.get_input_embeddings()

    def set_input_embeddings(self, value: nn.Module) -> None:
        self._transformer().set_input_embeddings(value)
        self.config.encoder_config["vocab_size"] = self._transformer().config.vocab_size = len(value.weight)

    def resize_token_embeddings(self, *args: Any, **kwargs: Any) -> nn.Module:
        """As on a stock model. Add the new tokens to `processor.tokenizer`."""
        self.set_input_embeddings(self._transformer().resize_token_embeddings(*args, **kwargs))
        return self.get_input_embeddings()

    def _transformer(self) -> Any:
        if isinstance(self.encoder, BiLSTMEncoder):
            raise ValueError("A BiLSTM has no inputs_embeds, no hidden_states and no token embeddings to change.")
        return self.encoder.transformer

    @classmethod
    def from_encoder(
        cls,
        encoder: str | os.PathLike[str] = DEFAULT_ENCODER,
        *,
        nli_head: bool | None = False,
        dropout: float | None = None,
        dtype: torch.dtype | str | None = None,
        **settings: Any,
    ) -> "DiffNetForStoryCloze":
        """A new head on a pretrained encoder, with the matching processor as `model.processor`.

        Args:
            encoder: A Hub id or a folder.
            nli_head: Start the score from the encoder's NLI classifier. `None` does so if it has one.
            dropout: Replaces the encoder's own dropout rates.
            dtype: The weights' type. The default is float32, whatever the encoder is stored in.
            settings: Any setting of `DiffNetConfig`, and the Hub's options, such as `revision` and `token`.
        """
        hub, settings = split_hub_options(settings)
        DiffNetConfig(**settings)  # a misspelt setting shouldn't wait for a download
        transformer, nli_settings, nli_weights = load_encoder(encoder, nli_head, dropout, **hub)
        model = cls(DiffNetConfig(encoder_config=transformer.config.to_dict(), **settings, **nli_settings), transformer)
        if model.head.nli:
            model.head.nli.load_state_dict(nli_weights)
        model.processor = DiffNetProcessor.from_encoder(
            encoder, layout=model.config.layout, independent=bool(model.config.fit_loss_weight), **hub
        )
        return (model.to(as_dtype(dtype)) if dtype else model).eval()

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        name, hub = pretrained_model_name_or_path, hub_options(kwargs)
        with_info = kwargs.pop("output_loading_info", False)
        kwargs = SAFE_LOADING | kwargs | {"output_loading_info": True}
        if name is not None and stored_kind(name, hub.get("subfolder", "")) == "adapter":
            try:
                from hf_diffnet.storage.adapter import load_as_pretrained
            except ImportError as error:
                raise ImportError("Opening a Diff-Net's adapter needs its package. Install hf-diffnet.") from error
            model, info = load_as_pretrained(super().from_pretrained, name, kwargs)
            return (model, info) if with_info else model
        model, info = super().from_pretrained(name, *args, **kwargs)
        if not with_info:
            refuse_missing(name, info["missing_keys"], "To put a new head on an encoder, use from_encoder.")
        model._freeze_features()
        if name is not None:
            model.trained_on = frozenset(read_json(name, TRAINED_ON, hub) or ())
            if read_json(name, PROCESSOR_FILE, hub):
                model.processor = DiffNetProcessor.from_pretrained(name, **hub)
        return (model, info) if with_info else model

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> None:
        """Save the weights with the processor, the training record, and the code that runs them."""
        if kwargs.pop("push_to_hub", False):  # the stock path would upload the weights alone
            options = {key: kwargs.pop(key) for key in _PUSH_OPTIONS if key in kwargs}
            self.save_pretrained(save_directory, *args, **kwargs)
            if kwargs.get("is_main_process", True):
                options |= {key: kwargs[key] for key in kwargs.keys() & {"max_shard_size"}}
                self.push_to_hub(options.pop("repo_id", Path(save_directory).name), **options)
            return
        if (kind := stored_kind(save_directory)) not in (None, "diffnet"):  # it would go on being opened as that
            raise ValueError(f"{save_directory} holds a system of the kind {kind!r}. Save to another folder.")
        super().save_pretrained(save_directory, *args, **kwargs)
        if kwargs.get("is_main_process", True):
            save_code(save_directory)
            if self.processor is not None:
                self.processor.save_pretrained(save_directory)
            write_trained_on(save_directory, self.trained_on)

    def push_to_hub(
        self,
        repo_id: str,
        *,
        private: bool | None = None,
        token: Any = None,
        max_shard_size: Any = "50GB",
        **options: Any,
    ) -> Any:
        """Publish all that `save_pretrained` writes, in one commit, in place of the repository's model.

        `options` are the stock ones, such as `revision`, `tags` and `commit_message`, and those of `hf_diffnet.push`.
        A model in memory doesn't know where its training stories came from, so they count as your own.
        """
        try:
            from hf_diffnet.storage.publishing import publish
        except ImportError as error:
            raise ImportError("Publishing a Diff-Net needs its package. Install hf-diffnet.") from error
        if self.processor is None:
            raise ValueError("The model has no processor, and couldn't predict once published. Set model.processor.")
        options["tags"] = options.get("tags") or self.model_tags
        with tempfile.TemporaryDirectory() as folder:
            self.save_pretrained(folder, max_shard_size=max_shard_size)
            try:
                return publish(Path(folder), os.listdir(folder), repo_id, private=private, token=token, **options)
            except Exception as error:
                error.add_note(
                    "The model in memory is unchanged. Call push_to_hub again, or keep it with save_pretrained."
                )
                raise

    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        segment_ids: Tensor | None = None,
        ending_positions: Tensor | None = None,
        ending_mask: Tensor | None = None,
        ending_ids: Tensor | None = None,
        story_ids: Tensor | None = None,
        story_mask: Tensor | None = None,
        match_features: Tensor | None = None,
        frozen_features: Tensor | None = None,
        labels: Tensor | None = None,
        return_dict: bool | None = None,
        inputs_embeds: Tensor | None = None,
        output_hidden_states: bool | None = None,
        output_attentions: bool | None = None,
        for_a_loss: Tensor | None = None,
        sentence_ids: Tensor | None = None,
        story_sentence_ids: Tensor | None = None,
        owners: Tensor | None = None,
        recalls: Tensor | None = None,
    ) -> Any:
        """Score a batch from `DiffNetProcessor`, which says what each tensor holds.

        `labels` (stories,) counts from 0. A story labelled -100 adds nothing to the loss.
        `inputs_embeds` may stand for `input_ids`, with one more dimension. `DiffNetCollator` sets `for_a_loss`.
        """
        inputs: dict[str, Any] = {name: value for name, value in locals().items() if name != "self"}
        if output_attentions:
            raise ValueError("Diff-Net gives no attention weights. `hf_diffnet.explain` shows what decided a pick.")
        if inputs_embeds is not None or output_hidden_states:
            self._transformer()
        if output_hidden_states is None:
            inputs["output_hidden_states"] = self.config.output_hidden_states
        expected = self.encoder.expected_shapes(inputs) | ({} if labels is None else {"labels": "stories"})
        check_shapes(inputs, expected)
        mask = inputs["ending_mask"].bool()
        present = mask.any(-1)
        if self.config.layout == "prose":
            if inputs_embeds is not None or output_hidden_states:
                raise ValueError("The prose layout takes no inputs_embeds, and gives no hidden_states.")
            found = read(self.encoder.transformer, self.head, inputs)
            scores, conflicts, sentences = verdicts(found, inputs, self.config.fault_lines or [[1, 0], [1, 0]])
            outputs, more = scores, {"conflict_logits": conflicts, "conflict_sentences": sentences}
        else:
            encoded = self.encoder(inputs)
            (scores, outputs), more = self.head(encoded, mask), {"hidden_states": encoded.hidden_states}
        absent = torch.finfo(scores.dtype).min
        loss = None
        if labels is not None:
            loss = self._loss(torch.where(present, scores, absent), outputs, present, labels)
        logits = torch.where(present, scores / self.config.temperature, absent)
        if labels is None and (self.training or for_a_loss is not None):
            # The caller computes the loss. Label smoothing sums every column's log-probability, so all must be finite.
            logits = torch.where(present, logits, logits.logsumexp(-1, keepdim=True) - _ABSENT_GAP)
        output = DiffNetOutput(loss=loss, logits=logits, **more)
        return output.to_tuple() if return_dict is False else output

    def _loss(self, scores: Tensor, outputs: Tensor, present: Tensor, labels: Tensor) -> Tensor:
        """Equation 14, the loss on the fit, and the L2 term on the BiLSTM's word vectors."""
        counted = labels != IGNORED_LABEL
        if can_read_values(labels) and (wrong := counted & ((labels < 0) | (labels >= present.sum(-1)))).any():
            row = int(wrong.nonzero()[0])
            raise ValueError(
                f"labels[{row}] is {int(labels[row])}, and that story has {int(present[row].sum())} endings. "
                "Labels count from 0."
            )
        losses = functional.cross_entropy(scores, labels, ignore_index=IGNORED_LABEL, reduction="none")
        if self.head.highway and self.config.cosine_loss_weight:
            losses = losses + self.config.cosine_loss_weight * cosine_loss(outputs, present)
        if self.config.fit_loss_weight:
            losses = losses + self.config.fit_loss_weight * fit_loss(scores, present, labels)
        loss = (losses * counted).sum() / counted.sum().clamp_min(1)
        if isinstance(self.encoder, BiLSTMEncoder) and self.config.embedding_l2:
            loss = loss + self.config.embedding_l2 * self.encoder.vectors.trained.weight.float().square().sum()
        return loss
