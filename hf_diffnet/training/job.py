"""What a run hands to the code that fits one kind of system, and what it gets back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from accelerate import Accelerator
from torch import Tensor, nn

from ..data.examples import Example
from ..data.options import ReadOptions
from ..recipes.keys import LoopRecipe, Recipe
from ..systems.base import System, warn_of_cuts
from .checkpoints import Progress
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
    start_adapter: Path | None = None  # the folder of `start`, if its own adapter is what goes on learning
    earlier_seconds: float = 0.0  # of the run that this one resumes

    def train(self, model: nn.Module, task: Task, recipe: LoopRecipe) -> Progress:
        loop = Loop(self.accelerator, self.precision, model, task, recipe, self.checkpoints)
        self.begin()
        if self.resume:
            loop.resume()
            self.earlier_seconds = loop.progress.seconds
        return loop.run()

    def logits(self, system: System, rows: Sequence[Example]) -> list[list[float]]:
        def score(own: Sequence[Example]) -> Any:
            found = [prediction for _, prediction in system.judged(own)]
            warn_of_cuts([any(prediction.cut) for prediction in found])
            return [prediction.logits for prediction in found]

        return score_across(self.accelerator, score, rows, max((len(row["endings"]) for row in rows), default=0))


class Trained(NamedTuple):
    system: System
    recipe: Recipe
    validation_logits: list[list[float]]
    details: dict  # for scores.json
    adapter: dict[str, Tensor] | None = None  # what was trained, before it was merged into the model
