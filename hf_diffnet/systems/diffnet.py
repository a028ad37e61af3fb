"""`DiffNetForStoryCloze` and its processor, as a `System`."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from ..data.examples import Example
from ..data.problems import quote
from ..errors import DataError, ModelError
from ..modeling.configuration_diffnet import ONE_SEQUENCE_LAYOUTS
from ..modeling.modeling_diffnet import DiffNetForStoryCloze
from ..modeling.processing_diffnet import MAX_ENDING_TOKENS, DiffNetProcessor, Row
from .base import System, WithCuts, batch_tokens, in_batches

TPU_BATCH_ROWS = 32
# A character is at most four tokens, so endings of this size never pass the processor's limit.
GROUP_CHARACTERS = MAX_ENDING_TOKENS // 4
_TRANSFORMER_INPUTS = ("input_ids", "attention_mask", "token_type_ids")


def row_shape(row: Row) -> tuple[int, int]:
    """An encoded row's endings, and its tokens for each of them."""
    endings = len(row["ending_mask"])
    if "story_ids" in row:
        return endings, len(row["story_ids"]) // endings + max(map(len, row["ending_ids"]))
    return endings, -(-len(row["input_ids"]) // endings) if "position_ids" in row else max(map(len, row["input_ids"]))


def row_size(row: Row) -> int:
    return len(row["input_ids"]) if "position_ids" in row else int(np.prod(row_shape(row)))


@contextmanager
def scoring_with(model: nn.Module) -> Iterator[None]:
    """No gradients and no dropout. A model that someone is in the middle of training is left as it was."""
    training = [module for module in model.modules() if module.training]
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module in training:
            module.training = True


def _groups(endings: Sequence[str], room: int) -> Iterator[list[int]]:
    """The endings' positions, in groups of like length that pad to at most `room` characters, or hold one ending."""
    group: list[int] = []
    for at in sorted(range(len(endings)), key=lambda at: len(endings[at])):
        if group and (len(group) + 1) * len(endings[at]) > room:
            yield group
            group = []
        group.append(at)
    yield group


class ProcessorSystem(System):
    """A system whose input comes from a `DiffNetProcessor`."""

    processor: DiffNetProcessor

    @abstractmethod
    def run(self, rows: Sequence[Row]) -> list[np.ndarray]:
        """The logits of rows that are encoded already."""

    def check(self, examples: Iterable[Example]) -> None:
        for example in examples if not self.processor.independent else ():
            if len(example["endings"]) * max(map(len, example["endings"])) > GROUP_CHARACTERS:
                ProcessorSystem.encode(self, [example])

    def logits(self, examples: Sequence[Example]) -> WithCuts[np.ndarray]:
        if not self.processor.independent:
            rows = self.encode(examples)
            return WithCuts(self.run(rows), rows.cut)
        # Endings that don't bear on each other are scored in groups, so that time is linear and memory is bounded.
        room = GROUP_CHARACTERS if self.processor.layout in ONE_SEQUENCE_LAYOUTS else 0
        logits = WithCuts(np.empty(len(example["endings"])) for example in examples)
        places, rows = [], WithCuts()
        for values, example in zip(logits, examples, strict=True):
            groups = list(_groups(example["endings"], room))
            parts = self.encode([{**example, "endings": [example["endings"][at] for at in part]} for part in groups])
            places += [(values, group) for group in groups]
            rows += parts
            logits.cut += bool(parts.cut)
        for (values, group), found in zip(places, self.run(rows), strict=True):
            values[group] = found
        return logits

    def encode(self, examples: Sequence[Example]) -> WithCuts[Row]:
        if not examples:
            return WithCuts()
        try:
            rows, cut = self.processor.encode([row["story"] for row in examples], [row["endings"] for row in examples])
        except ValueError as error:
            if len(examples) > 1:
                self.check(examples)
            raise DataError(
                f"The row with id {quote(examples[0]['id'])}: {error}" if len(examples) == 1 else error
            ) from error
        return WithCuts(rows, cut)


class DiffNetSystem(ProcessorSystem):
    """Gives access to the `model` and the `processor` too."""

    def __init__(self, model: DiffNetForStoryCloze) -> None:
        if model.processor is None:
            raise ModelError(f"{model.name_or_path or 'The model'} is incomplete: it has no processor_config.json.")
        self.model, self.processor = model, model.processor
        self.trained_on = model.trained_on

    @property
    def fit_line(self) -> list[float] | None:  # type: ignore[override]
        return self.model.config.fit_from_logits()

    def frozen_model(self) -> Any:
        return getattr(self.model.encoder, "frozen", None)

    def save(self, folder: Path) -> None:
        self.model.trained_on = self.trained_on
        self.model.cpu().save_pretrained(folder)

    def encode(self, examples: Sequence[Example]) -> WithCuts[Row]:
        rows = super().encode(examples)
        if self.frozen_model():
            inputs = [{name: row.pop(name) for name in (*_TRANSFORMER_INPUTS, "segment_ids")} for row in rows]
            for row, features in zip(rows, self.cache(self._frozen_features, inputs), strict=True):
                row["frozen_features"] = features
        return rows

    def pad(self, rows: Sequence[Row]) -> dict[str, torch.Tensor]:
        return self.processor.pad(rows, fixed_shapes=self.model.device.type == "xla")

    def _batched(self, rows: Sequence[Row], forward: Any, shape: Any) -> list[np.ndarray]:
        device = self.model.device if self.model.device.type != "meta" else torch.device("cpu")  # offloaded

        def run(batch: list[Row]) -> list[np.ndarray]:
            filled = batch + batch[:1] * (-len(batch) % TPU_BATCH_ROWS if device.type == "xla" else 0)
            outputs = (
                forward({name: tensor.to(device) for name, tensor in self.pad(filled).items()}).float().cpu().numpy()
            )
            return [output[: shape(row)[0]] for row, output in zip(batch, outputs, strict=False)]

        with scoring_with(self.model):
            return in_batches(rows, shape, run, batch_tokens(device.type))

    def _frozen_features(self, rows: Sequence[Row]) -> list[np.ndarray]:
        return self._batched(
            rows,
            self.model.encoder.frozen_features,
            lambda row: (len(row["input_ids"]), max(map(len, row["input_ids"]))),
        )

    def run(self, rows: Sequence[Row]) -> list[np.ndarray]:
        return self._batched(rows, lambda batch: self.model(**batch).logits, row_shape)


def untrained_system(folder: Path, **place: Any) -> DiffNetSystem:
    """The story is the premise, and the ending with the lowest probability of contradiction wins."""
    model = DiffNetForStoryCloze.from_encoder(folder, nli_head=True, head="linear", layout="story-ending")
    nn.init.zeros_(model.head.score.weight)
    return DiffNetSystem(model.to(**place))
