"""A run's state on disk, as safetensors and JSON. A checkpoint has its final name only once it is whole."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from ..errors import TrainingError
from ..files import sync
from ..modeling.files_diffnet import check_format_version
from ..recipes import with_defaults

CHECKPOINT_FORMAT = 1
_STATE = "state.json"

Tensors = dict[str, Tensor]


@dataclass
class Progress:
    step: int = 0
    finished: bool = False
    epoch_loss: float = 0.0
    seconds: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)
    best_epoch: int | None = None
    best_logits: list[list[float]] | None = None
    scaler: dict[str, Any] | None = None


def list_checkpoints(folder: Path) -> list[Path]:
    """The whole checkpoints, oldest first."""
    return sorted(folder.glob("step-" + "[0-9]" * 10))


def discard(checkpoint: Path) -> None:
    """Renamed first, so that a kill leaves no half-deleted checkpoint under its name."""
    shutil.rmtree(checkpoint.rename(checkpoint.with_name(".partial-" + checkpoint.name)))


def clear_checkpoints(folder: Path, keep: int = 0) -> None:
    for leftover in folder.glob(".partial-*"):
        shutil.rmtree(leftover)
    for checkpoint in list_checkpoints(folder)[: -keep or None]:
        discard(checkpoint)
    for stage in ("teacher", "corpus"):  # where stored runs with a first stage have theirs
        if not keep and (folder / stage).is_dir():
            clear_checkpoints(folder / stage)
    if folder.is_dir() and not any(folder.iterdir()):
        folder.rmdir()


def save_checkpoint(
    folder: Path, progress: Progress, identity: Mapping[str, Any], parts: Mapping[str, Tensors], keep: int
) -> None:
    """`identity` is what a run must share with this one to resume from it."""
    partial = folder / ".partial-next"
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        for name, tensors in parts.items():
            save_file(tensors, partial / f"{name}.safetensors")
        state = {"format_version": CHECKPOINT_FORMAT, "identity": identity, "progress": asdict(progress)}
        (partial / _STATE).write_text(json.dumps({**state, "parts": list(parts)}), encoding="utf-8")
        for file in partial.iterdir():
            sync(file)
        partial.rename(folder / f"step-{progress.step:010d}")
    except (OSError, SafetensorError) as error:
        raise TrainingError(
            f"Couldn't write a checkpoint in {folder}: {error}. Earlier ones are whole: make room, and use --resume."
        ) from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    clear_checkpoints(folder, keep)


def load_checkpoint(checkpoint: Path, identity: Mapping[str, Any]) -> tuple[Progress, dict[str, Tensors]]:
    try:
        state = json.loads((checkpoint / _STATE).read_text(encoding="utf-8"))
        check_format_version(state["format_version"], checkpoint, CHECKPOINT_FORMAT, TrainingError)
        changed = [
            f"{key} (was {old}, now {identity[key]})" if not key.endswith(("data", "weights")) else f"the {key}"
            for key, old in with_defaults(state["identity"]).items()
            if identity.get(key, old) != old
        ]
        if changed:
            raise TrainingError(
                f"Can't resume from {checkpoint}, because this changed: {'; '.join(changed)}. "
                "Put it back, or start again with --overwrite in place of --resume."
            )
        # Copied out of the mapped files, since Windows can't delete a checkpoint while it is mapped.
        parts = {
            name: {key: tensor.clone() for key, tensor in load_file(checkpoint / f"{name}.safetensors").items()}
            for name in state["parts"]
        }
        return Progress(**state["progress"]), parts
    except (OSError, SafetensorError, json.JSONDecodeError, KeyError, TypeError) as error:
        raise TrainingError(f"{checkpoint} is damaged: {error}. Delete it to resume from the one before.") from error
