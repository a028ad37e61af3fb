"""`DiffNetForStoryCloze` and its processor, as a `System`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from ..data.examples import Example
from ..errors import ModelError
from ..files import StrPath
from ..modeling.modeling_diffnet import DiffNetForStoryCloze
from ..modeling.processing_diffnet import DiffNetProcessor
from ..modeling.rows_diffnet import Row
from .batches import batch_tokens, in_batches
from .encoded import EncodedSystem, row_shape
from .threads import input_device, scoring_with

TPU_BATCH_ROWS = 32
_TRANSFORMER_INPUTS = ("input_ids", "attention_mask", "token_type_ids")


class DiffNetSystem(EncodedSystem):
    """Gives access to the `model` and the `processor` too."""

    def __init__(self, model: DiffNetForStoryCloze) -> None:
        if model.processor is None:
            raise ModelError(f"{model.name_or_path or 'The model'} is incomplete: it has no processor_config.json.")
        self.model, self.processor = model, model.processor
        self.trained_on = model.trained_on

    @property
    def row_maker(self) -> DiffNetProcessor:  # type: ignore[override]
        return self.processor

    @property
    def fit_line(self) -> list[float] | None:  # type: ignore[override]
        return self.model.config.fit_from_logits()

    def frozen_model(self) -> Any:
        return getattr(self.model.encoder, "frozen", None)

    def save(self, folder: Path) -> None:
        self.model.cpu()
        self.save_pretrained(folder)

    def save_pretrained(self, save_directory: StrPath, **kwargs: Any) -> None:
        self.model.trained_on = self.trained_on
        self.model.save_pretrained(save_directory, **kwargs)

    def encode(self, examples: Sequence[Example]) -> tuple[list[Row], list[bool]]:
        rows, cut = super().encode(examples)
        if self.frozen_model():
            inputs = [{name: row.pop(name) for name in (*_TRANSFORMER_INPUTS, "segment_ids")} for row in rows]
            for row, features in zip(rows, self.cache(self._frozen_features, inputs), strict=True):
                row["frozen_features"] = features
        return rows, cut

    def pad(self, rows: Sequence[Row]) -> dict[str, torch.Tensor]:
        return self.processor.pad(rows, fixed_shapes=self.model.device.type == "xla")

    def batched(self, rows: Sequence[Row], forward: Any, shape: Any) -> list[np.ndarray]:
        device = input_device(self.model)

        def run(batch: list[Row]) -> list[np.ndarray]:
            filled = batch + batch[:1] * (-len(batch) % TPU_BATCH_ROWS if device.type == "xla" else 0)
            outputs = (
                forward({name: tensor.to(device) for name, tensor in self.pad(filled).items()}).float().cpu().numpy()
            )
            return [output[: shape(row)[0]] for row, output in zip(batch, outputs, strict=False)]

        # Offloading brings a layer's weights in for each call, and one thread would take them from under the other.
        offloaded = any(weight.is_meta for weight in self.model.parameters())
        with scoring_with(self.model, shared=not offloaded):
            return in_batches(rows, shape, run, batch_tokens(device.type))

    def _frozen_features(self, rows: Sequence[Row]) -> list[np.ndarray]:
        return self.batched(
            rows,
            self.model.encoder.frozen_features,
            lambda row: (len(row["input_ids"]), max(map(len, row["input_ids"]))),
        )

    def run(self, rows: Sequence[Row]) -> list[np.ndarray]:
        def forward(batch: dict[str, torch.Tensor]) -> torch.Tensor:
            found = self.model(**batch)
            if (conflicts := found.get("conflict_logits")) is None:
                return found.logits
            return torch.cat([found.logits[..., None], conflicts[..., None], found.conflict_sentences], -1)

        return self.batched(rows, forward, row_shape)


def untrained_system(folder: Path, **place: Any) -> DiffNetSystem:
    """The story is the premise, and the ending with the lowest probability of contradiction wins."""
    model = DiffNetForStoryCloze.from_encoder(folder, nli_head=True, head="linear", layout="story-ending")
    nn.init.zeros_(model.head.score.weight)
    return DiffNetSystem(model.to(**place))
