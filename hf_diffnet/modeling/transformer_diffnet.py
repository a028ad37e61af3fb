"""The pretrained transformer of equations 16 and 17, in each layout."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModel

from .configuration_diffnet import ONE_SEQUENCE_LAYOUTS, DiffNetConfig
from .deberta_diffnet import is_deberta_v3, run_deberta
from .products_diffnet import faster_products
from .tensors_diffnet import Encoded, take_tokens

SHARED_LAYOUT_TYPES = ("bert", "distilbert", "roberta", "xlm-roberta")
_ENDINGS = "stories, endings, ending tokens"


def first_position(config: Any) -> int:
    """RoBERTa counts its positions from just after the padding id."""
    return config.pad_token_id + 1 if config.model_type in ("roberta", "xlm-roberta", "camembert", "mpnet") else 0


class TransformerEncoder(nn.Module):
    def __init__(self, config: DiffNetConfig, transformer: nn.Module | None = None) -> None:
        super().__init__()
        self.transformer = AutoModel.from_config(config.transformer_config()) if transformer is None else transformer
        # Nothing reads the pooler, and a parameter without a gradient stops training on several processes.
        if hasattr(self.transformer, "pooler"):
            self.transformer.pooler = None
        inner = self.transformer.config
        self.shared, self.needs_story = config.layout in ONE_SEQUENCE_LAYOUTS, config.matches_story
        self.story_sees_endings = config.layout == "shared"
        if self.shared and not (inner.model_type in SHARED_LAYOUT_TYPES or is_deberta_v3(inner)):
            raise ValueError(
                f"The {config.layout} layout takes BERT, DistilBERT, RoBERTa, XLM-R and DeBERTa-v3, "
                f"not {inner.model_type}. Use the layout story-ending."
            )
        self.summary_size = self.token_size = inner.hidden_size

    def expected_shapes(self, inputs: Mapping[str, Any]) -> dict[str, str]:
        sequence = "stories, tokens" if self.shared else "stories, endings, tokens"
        names = ["input_ids", "attention_mask", "token_type_ids", "segment_ids"] + ["position_ids"] * self.shared
        return {**dict.fromkeys(names, sequence), "ending_positions": _ENDINGS, "ending_mask": _ENDINGS}

    def layers(self) -> nn.ModuleList:
        count = self.transformer.config.num_hidden_layers
        return next(m for m in self.transformer.modules() if isinstance(m, nn.ModuleList) and len(m) == count)

    def get_input_embeddings(self) -> nn.Module:
        return self.transformer.get_input_embeddings()

    def freeze(self, embeddings: bool, layers: int) -> None:
        """Stop training the lowest `layers` and, with `embeddings`, everything outside the layers."""
        stack = self.layers()
        if layers > len(stack):
            raise ValueError(f"frozen_layers is {layers}, and the encoder has {len(stack)}.")
        self.transformer.requires_grad_(not embeddings)
        for depth, layer in enumerate(stack):
            layer.requires_grad_(depth >= layers)

    def train(self, mode: bool = True) -> "TransformerEncoder":
        super().train(mode)
        for layer in self.layers():  # a frozen layer has nothing to regularise, and dropout is slow on a CPU
            layer.train(mode and any(parameter.requires_grad for parameter in layer.parameters()))
        return self

    def _states(self, inputs: Mapping[str, Tensor], wanted: Tensor) -> Tensor:
        """The last states (sequences, W, H) of the tokens `wanted` (sequences, W)."""
        ids, real, types = (inputs[name].flatten(0, -2) for name in ("input_ids", "attention_mask", "token_type_ids"))
        order = torch.arange(ids.shape[1], device=ids.device)[None]
        real = real.bool() | (order == 0)  # an absent ending still needs something to attend to
        mask = real[:, None, :].expand(-1, ids.shape[1], -1)  # (sequences, asking token, asked token)
        positions = inputs["position_ids"] if self.shared else order.expand_as(ids)
        if self.shared:
            asking, asked = inputs["segment_ids"][:, :, None], inputs["segment_ids"][:, None, :]
            mask = mask & ((asking == asked) | (asking <= int(self.story_sees_endings)) | (asked == 1))

        config = self.transformer.config
        if is_deberta_v3(config):
            with faster_products(ids):
                return run_deberta(self.transformer, ids, types, positions, mask, wanted)
        arguments = {"input_ids": ids, "attention_mask": real.long()}
        if getattr(config, "type_vocab_size", 0) > 1:
            arguments["token_type_ids"] = types
        if config.model_type in SHARED_LAYOUT_TYPES:  # they take a ready mask, which also spares a TPU a look at it
            dtype = self.transformer.dtype
            arguments["attention_mask"] = (~mask[:, None]).to(dtype) * torch.finfo(dtype).min
            arguments["position_ids"] = positions + first_position(config)
        with faster_products(ids):
            return take_tokens(self.transformer(**arguments).last_hidden_state, wanted)

    def _every_token(self, inputs: Mapping[str, Tensor]) -> Tensor:
        ids = inputs["input_ids"].flatten(0, -2)
        return torch.arange(ids.shape[1], device=ids.device)[None].expand_as(ids)

    def mean_state(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """BERT^E of equation 16 (stories, endings, H): the mean of the last layer."""
        mask = inputs["attention_mask"][..., None]
        states = self._states(inputs, self._every_token(inputs)).reshape(*mask.shape[:-1], -1)
        return (states * mask).sum(-2) / mask.sum(-2).clamp_min(1)

    def forward(self, inputs: Mapping[str, Tensor]) -> Encoded:
        own = inputs["ending_positions"]
        stories, endings = own.shape[:2]
        first = (own[..., :1] - 1).clamp_min(0) if self.shared else torch.zeros_like(own[..., :1])
        wanted = torch.cat([first, own], -1).reshape(stories if self.shared else stories * endings, -1)
        story = None
        if self.needs_story:
            whole = self._states(inputs, self._every_token(inputs))
            states = take_tokens(whole, wanted)
            whole = whole.reshape(stories, -1, *whole.shape[1:])
            story = whole, (inputs["segment_ids"] == 1).reshape(whole.shape[:-1])
        else:
            states = self._states(inputs, wanted)
        states = states.reshape(stories, endings, -1, self.token_size)
        return Encoded(states[:, :, 0], states[:, :, 1:], story)
