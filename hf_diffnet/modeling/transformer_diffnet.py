"""The pretrained transformer of equations 16 and 17, in each layout."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModel

from .configuration_diffnet import ONE_SEQUENCE_LAYOUTS, DiffNetConfig
from .deberta_diffnet import is_deberta_v3, run_deberta
from .layouts_diffnet import first_position
from .onednn_diffnet import faster_products
from .prose_diffnet import PROSE_SHAPES
from .tensors_diffnet import Encoded, take_tokens

SHARED_LAYOUT_TYPES = ("bert", "distilbert", "roberta", "xlm-roberta")
_ENDINGS = "stories, endings, ending tokens"


class TransformerEncoder(nn.Module):
    def __init__(self, config: DiffNetConfig, transformer: nn.Module | None = None) -> None:
        super().__init__()
        self.transformer = AutoModel.from_config(config.transformer_config()) if transformer is None else transformer
        # Nothing reads the pooler, and a parameter without a gradient stops training on several processes.
        if hasattr(self.transformer, "pooler"):
            self.transformer.pooler = None
        if config._attn_implementation == "eager":
            self.transformer.set_attn_implementation("eager")
        inner = self.transformer.config
        self.shared, self.needs_story = config.layout in ONE_SEQUENCE_LAYOUTS, config.matches_story
        self.story_sees_endings = config.layout == "shared"
        if self.shared and not (inner.model_type in SHARED_LAYOUT_TYPES or is_deberta_v3(inner)):
            raise ValueError(
                f"The {config.layout} layout takes BERT, DistilBERT, RoBERTa, XLM-R and DeBERTa-v3, "
                f"not {inner.model_type}. Use the layout story-ending."
            )
        self.reads_prose = config.layout == "prose"
        if self.reads_prose and not is_deberta_v3(inner):
            raise ValueError(f"The prose layout takes DeBERTa-v3, not {inner.model_type}. Use the layout story-ending.")
        self.summary_size = self.token_size = inner.hidden_size

    def expected_shapes(self, inputs: Mapping[str, Any]) -> dict[str, str]:
        if self.reads_prose:
            return dict(PROSE_SHAPES)
        sequence = "stories, tokens" if self.shared else "stories, endings, tokens"
        names = ["input_ids", "attention_mask", "token_type_ids", "segment_ids"] + ["position_ids"] * self.shared
        shapes = {**dict.fromkeys(names, sequence), "ending_positions": _ENDINGS, "ending_mask": _ENDINGS}
        if inputs.get("inputs_embeds") is not None:
            if inputs.get("input_ids") is not None:
                raise ValueError("Give input_ids or inputs_embeds, not both.")
            shapes["inputs_embeds"] = f"{shapes.pop('input_ids')}, size"
        return shapes

    def layers(self) -> nn.ModuleList:
        """The stack of layers or, where they share their weights as in ALBERT, that of their groups."""
        stacks = [part for part in self.transformer.modules() if isinstance(part, nn.ModuleList)]
        return next((stack for stack in stacks if len(stack) == self.transformer.config.num_hidden_layers), stacks[0])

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

    def _states(self, inputs: Mapping[str, Any], wanted: Tensor, every_layer: list[Tensor] | None = None) -> Tensor:
        """The last states (sequences, W, H) of the tokens `wanted` (sequences, W). `every_layer` gets each layer's."""
        real, types = (inputs[name].flatten(0, -2) for name in ("attention_mask", "token_type_ids"))
        embeds = inputs.get("inputs_embeds")
        tokens = (
            {"input_ids": inputs["input_ids"].flatten(0, -2)}
            if embeds is None
            else {"inputs_embeds": embeds.flatten(0, -3)}
        )
        order = torch.arange(real.shape[1], device=real.device)[None]
        real = real.bool() | (order == 0)  # an absent ending still needs something to attend to
        mask = real[:, None, :].expand(-1, real.shape[1], -1)  # (sequences, asking token, asked token)
        positions = inputs["position_ids"] if self.shared else order.expand_as(real)
        if self.shared:
            asking, asked = inputs["segment_ids"][:, :, None], inputs["segment_ids"][:, None, :]
            mask = mask & ((asking == asked) | (asking <= int(self.story_sees_endings)) | (asked == 1))

        config = self.transformer.config
        if is_deberta_v3(config):
            with faster_products(types):
                return run_deberta(self.transformer, tokens, types, positions, mask, wanted, every_layer)
        arguments = {**tokens, "attention_mask": real.long()}
        if getattr(config, "type_vocab_size", 0) > 1:
            arguments["token_type_ids"] = types
        if config.model_type in SHARED_LAYOUT_TYPES:  # they take a ready mask, which also spares a TPU a look at it
            dtype = self.get_input_embeddings().weight.dtype  # nn.DataParallel's replicas list no parameters
            arguments["attention_mask"] = (~mask[:, None]).to(dtype) * torch.finfo(dtype).min
            arguments["position_ids"] = positions + first_position(self.transformer)
        with faster_products(types):
            output = self.transformer(**arguments, output_hidden_states=every_layer is not None)
        if every_layer is not None:
            every_layer += output.hidden_states
        return take_tokens(output.last_hidden_state, wanted)

    def _every_token(self, inputs: Mapping[str, Tensor]) -> Tensor:
        ids = inputs["attention_mask"].flatten(0, -2)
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
        every_layer: list[Tensor] | None = [] if inputs.get("output_hidden_states") else None
        if self.needs_story or every_layer is not None:
            whole = self._states(inputs, self._every_token(inputs), every_layer)
            states = take_tokens(whole, wanted)
            whole = whole.reshape(stories, -1, *whole.shape[1:])
            story = (whole, (inputs["segment_ids"] == 1).reshape(whole.shape[:-1])) if self.needs_story else None
        else:
            states = self._states(inputs, wanted)
        states = states.reshape(stories, endings, -1, self.token_size)
        return Encoded(states[:, :, 0], states[:, :, 1:], story, tuple(every_layer) if every_layer else None)
