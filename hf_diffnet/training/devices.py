"""Choosing a precision, and sharing work between processes."""

import logging
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.state import is_initialized
from accelerate.tracking import get_available_trackers
from torch import nn

from ..environment import cpu_has_bf16
from ..errors import RecipeError
from ..files import StrPath

logger = logging.getLogger(__name__)

_HALF_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


def choose_precision(asked: str, device: torch.device) -> str:
    """`auto` takes what `accelerate launch` was told, or else bf16 where the hardware has it."""
    if asked == "auto":
        asked = os.environ.get("ACCELERATE_MIXED_PRECISION", "no").replace("no", "auto")
    if asked == "fp16" and device.type in ("cpu", "xla"):
        logger.warning("fp16 needs a GPU, so this run uses fp32.")
        return "fp32"
    if asked != "auto":
        return asked
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    return "bf16" if device.type == "cpu" and cpu_has_bf16() else "fp32"


def make_accelerator(report_to: Sequence[str], folder: StrPath) -> Accelerator:
    available = [str(tracker) for tracker in get_available_trackers()]
    for name in report_to:
        if name not in available:
            raise RecipeError(
                f"The tracker {name!r} is unknown or not installed. Installed: {', '.join(available) or 'none'}."
            )
    # The TPU launcher asks for bf16 with these, which would cast the weights and the optimiser's state too.
    if "1" in [os.environ.pop(name, None) for name in ("XLA_USE_BF16", "XLA_DOWNCAST_BF16")]:
        os.environ["ACCELERATE_MIXED_PRECISION"] = "bf16"
    # Accelerate holds one precision for a whole process, and runs differ in theirs. So `Autocast` applies it.
    precision = None if is_initialized() else "no"
    return Accelerator(mixed_precision=precision, log_with=list(report_to) or None, project_dir=folder)


class Autocast(nn.Module):
    """A model that computes in `precision`. Accelerate marks and wraps this, and leaves the model as it is."""

    def __init__(self, model: nn.Module, precision: str, device: torch.device) -> None:
        super().__init__()
        self.model = model
        self.context = partial(torch.autocast, device.type, _HALF_TYPES.get(precision), precision in _HALF_TYPES)

    def forward(self, **inputs: torch.Tensor) -> torch.Tensor:
        with self.context():
            return self.model(**inputs)["loss"].float()


def score_across(
    accelerator: Accelerator, score: Callable[[Sequence[Any]], Any], rows: Sequence[Any], width: int
) -> list[list[float]]:
    """Each process scores its share of the rows, and all get every row's numbers, of which there are up to `width`."""
    count = accelerator.num_processes
    own = rows[accelerator.process_index :: count]
    scored = [[float(value) for value in values] for values in (score(own) if own else [])]
    if count == 1:
        return scored
    # Tensors, since a TPU can't gather objects. The first column says how many of the others are real.
    table = torch.zeros(-(-len(rows) // count), 1 + width)
    for index, values in enumerate(scored):
        table[index, : 1 + len(values)] = torch.tensor([len(values), *values])
    gathered = accelerator.gather(table.to(accelerator.device)).cpu().reshape(count, -1, 1 + width).transpose(0, 1)
    return [line[1 : 1 + int(line[0])] for line in gathered.reshape(-1, 1 + width).tolist()[: len(rows)]]
