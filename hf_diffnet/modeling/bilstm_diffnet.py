"""The word vectors and BiLSTMs of equations 2 to 7, and the frozen BERT of equation 16."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .configuration_diffnet import MATCH_FEATURES, DiffNetConfig
from .head_diffnet import ACTIVATIONS
from .tensors_diffnet import Encoded, take_tokens
from .transformer_diffnet import TransformerEncoder


class WordVectors(nn.Module):
    """W_e, in two parts. Words outside the training stories lie in a buffer, where the L2 term can't shrink them."""

    def __init__(self, config: DiffNetConfig) -> None:
        super().__init__()
        self.trained = nn.Embedding(config.trained_words, config.embedding_size, padding_idx=0)
        self.fixed = nn.Buffer(torch.zeros(config.vocabulary_size - config.trained_words, config.embedding_size))

    def forward(self, ids: Tensor) -> Tensor:
        count = self.trained.num_embeddings
        trained = self.trained(torch.where(ids < count, ids, 0))
        if not len(self.fixed):
            return trained
        return torch.where(
            (ids < count)[..., None], trained, functional.embedding((ids - count).clamp_min(0), self.fixed)
        )


class BiLSTM(nn.Module):
    """Equation 4. Each row is reversed within its own length, which keeps padding out without packing the batch."""

    def __init__(self, input_size: int, size: int) -> None:
        super().__init__()
        self.forwards = nn.LSTM(input_size, size, batch_first=True)
        self.backwards = nn.LSTM(input_size, size, batch_first=True)

    def forward(self, vectors: Tensor, mask: Tensor) -> Tensor:
        order = torch.arange(mask.shape[1], device=mask.device)[None]
        mirrored = torch.where(mask, mask.sum(1, keepdim=True) - 1 - order, order)
        ahead, _ = self.forwards(vectors)
        behind, _ = self.backwards(take_tokens(vectors, mirrored))
        return torch.cat([ahead, take_tokens(behind, mirrored)], -1)


class BiLSTMEncoder(nn.Module):
    def __init__(self, config: DiffNetConfig, transformer: nn.Module | None = None) -> None:
        super().__init__()
        size = config.lstm_size
        self.features = [MATCH_FEATURES.index(name) for name in config.match_features]
        self.activation = ACTIVATIONS[config.activation]
        self.vectors = WordVectors(config)
        self.dropout = nn.Dropout(config.embedding_dropout)
        self.ending_lstm = BiLSTM(config.embedding_size + len(self.features), size)
        self.ending_projection = nn.Linear(2 * size, size) if config.compares_tokens else None
        # Only the match module reads these.
        self.story_lstm = BiLSTM(config.embedding_size, size) if config.matches_story else None
        self.story_projection = nn.Linear(2 * size, size) if config.matches_story else None
        self.frozen = TransformerEncoder(config, transformer) if config.encoder_config else None
        self.summary_size = 2 * size + (self.frozen.summary_size if self.frozen else 0)
        self.token_size = size

    def expected_shapes(self, inputs: Mapping[str, Any]) -> dict[str, str]:
        shapes = {
            **dict.fromkeys(["ending_ids", "ending_mask"], "stories, endings, ending words"),
            **dict.fromkeys(["story_ids", "story_mask"], "stories, story words"),
            "match_features": "stories, endings, ending words, features",
        }
        if self.frozen and inputs.get("frozen_features") is not None:
            shapes["frozen_features"] = "stories, endings, size"
        elif self.frozen:
            shapes |= dict.fromkeys(["input_ids", "attention_mask", "token_type_ids"], "stories, endings, tokens")
        return shapes

    def get_input_embeddings(self) -> nn.Module:
        return self.vectors.trained

    @torch.no_grad()
    def frozen_features(self, inputs: Mapping[str, Tensor]) -> Tensor:
        assert self.frozen is not None
        given = inputs.get("frozen_features")
        return self.frozen.eval().mean_state(inputs) if given is None else given

    def forward(self, inputs: Mapping[str, Tensor]) -> Encoded:
        mask = inputs["ending_mask"].bool()
        # Under bfloat16 autocast, an LSTM crashes on some processors, and cuDNN runs it in float16.
        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            vectors = self.dropout(self.vectors(inputs["ending_ids"]))
            vectors = torch.cat([vectors, inputs["match_features"][..., self.features].to(vectors.dtype)], -1)  # (3)
            endings = self.ending_lstm(vectors.flatten(0, 1), mask.flatten(0, 1)).reshape(*mask.shape, -1)
            summary = torch.where(mask[..., None], endings, -1.0).amax(2)  # (5); no LSTM state is below -1
            if self.ending_projection:
                endings = self.activation(self.ending_projection(endings))  # (7)
            story = None
            if self.story_lstm and self.story_projection:
                story_mask = inputs["story_mask"].bool()
                states = self.story_lstm(self.dropout(self.vectors(inputs["story_ids"])), story_mask)  # (2)
                story = self.activation(self.story_projection(states))[:, None], story_mask[:, None]  # (6)
        if self.frozen:
            summary = torch.cat([summary, self.frozen_features(inputs).to(summary.dtype)], -1)  # (16)
        return Encoded(summary, endings, story)
