"""What a run hands to the code that fits one kind of system, and what it gets back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from accelerate import Accelerator
from torch import Tensor, nn

from ..data.examples import Example
from ..data.sources import ReadOptions
from ..recipes.keys import LoopRecipe, Recipe
from ..systems.base import System, cuts_in, warn_of_cuts
from .checkpoints import Progress, Stage
from .devices import score_across
from .inputs import Splits
from .loop import Loop, Task


@dataclass
class Job:
    accelerator: Accelerator
    precision: str
    splits: Splits
    options: ReadOptions | None
    checkpoints: Path
    resume: bool
    start: System | None
    begin: Callable[[], None]  # to call once every input has been opened, before the first step
    stage: str = ""  # empty for the training that the run is about
    earlier_seconds: list[float] = field(default_factory=list)  # of each resumed stage: their jobs share this list

    def for_stage(self, name: Stage) -> "Job":
        """The job of a training that comes before this one, with checkpoints of its own."""
        return replace(self, checkpoints=self.checkpoints / name, start=None, stage=f"{self.stage} {name}".strip())

    def fit(self, model: nn.Module, task: Task, recipe: LoopRecipe) -> Progress:
        loop = Loop(self.accelerator, self.precision, model, task, recipe, self.checkpoints, self.stage)
        self.begin()
        if self.resume:
            loop.resume()
            self.earlier_seconds.append(loop.progress.seconds)
        return loop.run()

    def logits(self, system: System, rows: Sequence[Example]) -> list[list[float]]:
        def score(own: Sequence[Example]) -> Any:
            logits = system.logits(own)
            warn_of_cuts(cuts_in(logits), len(own))
            return logits

        return score_across(self.accelerator, score, rows, max((len(row["endings"]) for row in rows), default=0))


class Fitted(NamedTuple):
    system: System
    recipe: Recipe
    validation_logits: list[list[float]]
    details: dict  # for scores.json
    adapter: dict[str, Tensor] | None = None  # what was trained, before it was merged into the model
