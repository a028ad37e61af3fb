"""From an encoder's states to a score for each ending: equations 8 to 15."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.activations import ACT2FN

from .attention_diffnet import ATTENTIONS, discriminative_module, match_module, other_endings
from .configuration_diffnet import DiffNetConfig
from .tensors_diffnet import Encoded

ACTIVATIONS = {"selu": functional.selu, "tanh": torch.tanh}


class Highway(nn.Module):
    """O^E of equations 12, 16 and 17."""

    def __init__(self, size: int, activation: str) -> None:
        super().__init__()
        self.transform = nn.Linear(size, size)
        self.gate = nn.Linear(size, size)
        self.activation = ACTIVATIONS[activation]

    def forward(self, inputs: Tensor) -> Tensor:
        gate = self.gate(inputs).sigmoid()
        return self.activation(gate * self.activation(self.transform(inputs)) + (1 - gate) * inputs)


class NLIClassifier(nn.Module):
    """An NLI model's own two layers. It gives the log-odds that the ending doesn't contradict the story."""

    def __init__(self, size: int, config: DiffNetConfig) -> None:
        super().__init__()
        self.dense = nn.Linear(size, size)
        self.classes = nn.Linear(size, config.nli_labels)
        self.activation = ACT2FN[config.nli_activation]

    def forward(self, first_token: Tensor) -> Tensor:
        logits = self.classes(self.activation(self.dense(first_token))).float()
        return logits[..., 1:].logsumexp(-1) - logits[..., 0]


def cosine_loss(outputs: Tensor, present: Tensor) -> Tensor:
    """Equation 15, for each story: the mean cosine over its pairs of endings. `outputs` is (stories, endings, size)."""
    with torch.autocast(outputs.device.type, enabled=False):
        unit = functional.normalize(outputs.float(), dim=-1)
        pairs = other_endings(present)
        return (unit @ unit.mT * pairs).sum((1, 2)) / pairs.sum((1, 2)).clamp_min(1)


def fit_loss(scores: Tensor, present: Tensor, labels: Tensor) -> Tensor:
    """For each story, the binary cross-entropy of its right ending, plus the mean of that of its others."""
    right = torch.arange(scores.shape[1], device=scores.device) == labels[:, None]
    others = present & ~right
    losses = functional.softplus(torch.where(right, -scores, scores))
    return (losses * right).sum(1) + (losses * others).sum(1) / others.sum(1).clamp_min(1)


class DiffNetHead(nn.Module):
    def __init__(self, config: DiffNetConfig, summary_size: int, token_size: int) -> None:
        super().__init__()
        full = config.head == "diffnet"
        self.matches, self.discriminates = full and config.match_module, full and config.discriminative_module
        self.attention = ATTENTIONS[config.attention]
        size = summary_size + token_size * (self.matches + self.discriminates)
        self.dropout = nn.Dropout(config.head_dropout)
        self.highway = Highway(size, config.activation) if full else None
        self.score = nn.Linear(size, 1, bias=False)  # a bias would cancel in the softmax
        self.nli = NLIClassifier(summary_size, config) if config.nli_labels else None
        if config.layout == "prose":
            encoder = config.transformer_config()
            self.faults = nn.Linear(token_size, 2)
            self.pointer = nn.Embedding(encoder.num_hidden_layers, encoder.num_attention_heads)

    def join_adapter(self, adapter: Any) -> None:
        """Have a PEFT config for `SEQ_CLS` train and save each new layer whole. By itself it knows only `score`."""
        saved = getattr(adapter, "modules_to_save", None) or []
        if adapter.task_type != "SEQ_CLS" or "score" not in saved or "head" in saved:
            return
        new = [name for name in ("highway", "faults", "pointer") if getattr(self, name, None) is not None]
        adapter.modules_to_save = list(dict.fromkeys([*saved, *(f"head.{name}" for name in new)]))
        for name, part in list(self.named_modules()):
            if name.partition(".")[0] in new and hasattr(part, "base_layer"):  # `all-linear` reached it
                self.set_submodule(name, part.base_layer)

    def forward(self, encoded: Encoded, mask: Tensor) -> tuple[Tensor, Tensor]:
        """The scores (stories, endings) of equation 13, and the outputs O^E that they come from."""
        parts = [encoded.summary]
        with torch.autocast(mask.device.type, enabled=False):  # cosines and their softmaxes need float32
            endings = encoded.endings.float()
            if self.matches:
                story, story_mask = encoded.story or (endings, mask)  # the plain mean gets no story, and reads none
                parts.append(match_module(self.attention, story.float(), endings, story_mask, mask))
            if self.discriminates:
                parts.append(discriminative_module(self.attention, endings, mask))
            outputs = self.dropout(torch.cat([part.to(self.score.weight.dtype) for part in parts], -1))
            if self.highway:
                outputs = self.highway(outputs)
            scores = self.score(outputs)[..., 0].float()
            if self.nli:
                scores = scores + self.nli(encoded.summary.to(self.score.weight.dtype))
        return scores, outputs
