"""What a run hands to the code that fits one kind of system, and what it gets back."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from accelerate import Accelerator
from torch import Tensor, nn

from ..data.examples import Example
from ..data.sources import ReadOptions
from ..systems.base import System
from .checkpoints import Progress, Stage
from .devices import score_across
from .loop import Loop, Task
from .settings import LoopRecipe, Recipe
from .splits import Splits


@dataclass
class Job:
    accelerator: Accelerator
    splits: Splits
    options: ReadOptions | None
    checkpoints: Path
    resume: bool
    start: System | None
    stage: str = ""  # empty for the training that the run is about

    def for_stage(self, name: Stage) -> "Job":
        """The job of a training that comes before this one, with checkpoints of its own."""
        return replace(self, checkpoints=self.checkpoints / name, start=None, stage=f"{self.stage} {name}".strip())

    def fit(self, model: nn.Module, task: Task, recipe: LoopRecipe) -> Progress:
        loop = Loop(self.accelerator, model, task, recipe, self.checkpoints, self.stage)
        if self.resume:
            loop.resume()
        return loop.run()

    def logits(self, system: System, rows: Sequence[Example]) -> list[list[float]]:
        return score_across(
            self.accelerator, system.logits, rows, max((len(row["endings"]) for row in rows), default=0)
        )


class Fitted(NamedTuple):
    system: System
    recipe: Recipe
    validation_logits: list[list[float]]
    details: dict  # for scores.json


def checksum(tensors: Iterable[Tensor]) -> str:
    total = 0
    for tensor in tensors:
        total = zlib.crc32(tensor.detach().cpu().contiguous().numpy().data, total) if tensor.numel() else total
    return f"{total:08x}"
