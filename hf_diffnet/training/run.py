"""`train`: from a recipe and data to a model folder."""

import logging
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..data.examples import Example
from ..data.sources import ReadOptions, input_files
from ..errors import TrainingError
from ..files import StrPath, refuse_overwriting_inputs
from ..hub.folder import (
    CARD,
    CONFIG,
    SCORES,
    TRAINED_ON,
    claim,
    holds_model,
    read_json,
    refuse_replacing,
)
from ..systems.opening import is_out_of_memory
from .continuing import inherit, starting_recipe
from .inputs import input_hashes
from .recipe import load_recipe, publishable, with_defaults
from .settings import Recipe
from .splits import Splits, read_splits

if TYPE_CHECKING:
    from accelerate import Accelerator

logger = logging.getLogger(__name__)

CHECKPOINTS = "checkpoints"


def _is_unfinished(folder: Path) -> bool:
    return any((folder / CHECKPOINTS).rglob("step-*"))


def _finished_run(
    folder: Path, recipe: Recipe, splits: Splits, start_from: StrPath | None, options: ReadOptions | None
) -> dict[str, Any] | None:
    """The scores of this very run, if the folder holds its finished model."""
    if _is_unfinished(folder) or not (folder / SCORES).is_file():
        return None
    scores = read_json(folder / SCORES)
    settings = (scores["data"], with_defaults(scores["recipe"]), scores["continued"])
    if settings != (splits.description, publishable(recipe), start_from is not None):
        return None
    then = scores.get("input_files", {})
    now = input_hashes(recipe, start_from, options) if then else {}
    return scores if all(then[key] == now[key] for key in then.keys() & now.keys()) else None


def _check_folder(folder: Path, resume: bool, overwrite: bool) -> None:
    unfinished = _is_unfinished(folder)
    if overwrite or (resume and unfinished):
        return
    if unfinished:
        raise TrainingError(f"{folder} holds an unfinished run. Go on with --resume, or start again with --overwrite.")
    if resume and holds_model(folder):
        raise TrainingError(
            f"{folder} holds a finished model, made with other data or settings. "
            "Train it further with --from and another folder, or replace it with --overwrite."
        )
    refuse_replacing(folder)


def train(
    recipe: StrPath | Recipe | None = None,
    *,
    train: Any,
    output_dir: StrPath,
    validation: Any = None,
    test: Any = None,
    start_from: StrPath | None = None,
    resume: bool = False,
    overwrite: bool = False,
    report_to: Sequence[str] = (),
    push_to_hub: str | None = None,
    private: bool = False,
    options: ReadOptions | None = None,
    perturb: Callable[[list[Example]], list[Example]] | None = None,
    **changes: Any,
) -> dict[str, Any]:
    """Train a recipe, with `changes` to its keys, and save the model. Gives what the folder's `scores.json` holds.

    `train`, `validation` and `test` are each a file, a named split, or rows. The recipe defaults to that of the model
    `start_from`, or else to `bert-large`. `perturb` changes each split once it is read, as a retrained probe does.
    """
    started, folder = time.perf_counter(), Path(output_dir).expanduser()
    resolved = load_recipe(recipe or starting_recipe(start_from), **changes)
    if start_from is not None:
        resolved = inherit(resolved, start_from)
    sources = {"train": train, "validation": validation, "test": test}
    splits = read_splits(resolved, sources, options)
    if perturb:
        splits = splits._replace(
            train=perturb(splits.train), validation=perturb(splits.validation), test=perturb(splits.test)
        )
    inputs = [file for data in sources.values() if data is not None for file in input_files(data, options)]
    refuse_overwriting_inputs([folder / name for name in (CARD, CONFIG, SCORES, TRAINED_ON)], inputs)
    if start_from is not None and folder.is_dir() and Path(start_from).is_dir() and folder.samefile(start_from):
        raise TrainingError(f"{folder} is the model that --from reads. Write the new one to another folder.")

    # Only now, so that a mistake above is reported without waiting for torch.
    from ..hub.push import check_repository, push
    from .devices import make_accelerator

    trackers = [report_to] if isinstance(report_to, str) else report_to
    accelerator = make_accelerator(getattr(resolved, "precision", "fp32"), trackers, folder)
    with ExitStack() as stack:
        if accelerator.is_main_process:
            stack.enter_context(claim(folder))
        scores = _finished_run(folder, resolved, splits, start_from, options) if resume else None
        if accelerator.is_main_process:
            if scores is None:
                _check_folder(folder, resume, overwrite)
            if push_to_hub:
                check_repository(push_to_hub, private)
        accelerator.wait_for_everyone()
        if scores is None:
            scores = _fit(accelerator, resolved, splits, folder, start_from, resume, options, started)
        else:
            logger.info(f"The run in {folder} is finished already.")
        if push_to_hub and accelerator.is_main_process:
            logger.info(f"Published at {push(folder, push_to_hub, private=private)}")
    return scores


def _fit(
    accelerator: "Accelerator",
    recipe: Recipe,
    splits: Splits,
    folder: Path,
    start_from: StrPath | None,
    resume: bool,
    options: ReadOptions | None,
    started: float,
) -> dict[str, Any]:
    from ..systems.loading import load_model
    from .checkpoints import clear_checkpoints
    from .finishing import fit_system, save_run, score_run
    from .job import Job

    start = None if start_from is None else load_model(start_from, device="cpu")
    if accelerator.is_main_process and not resume:
        clear_checkpoints(folder / CHECKPOINTS)
    accelerator.init_trackers("logs", {key: str(value) for key, value in asdict(recipe).items()})
    job = Job(accelerator, splits, options, folder / CHECKPOINTS, resume, start)
    hashes = input_hashes(recipe, start_from, options)
    try:
        with warnings.catch_warnings(action=None if accelerator.is_main_process else "ignore"):
            fitted = fit_system(recipe, job)
            scores = score_run(fitted, job, started) | {"input_files": hashes}
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise TrainingError(
            "Out of memory. Lower --batch-size and raise --set gradient_accumulation to match, lower --set max_length, "
            "or use --set gradient_checkpointing=true or a smaller --encoder."
        ) from error
    finally:
        for tracker in accelerator.trackers:
            tracker.finish()
    if accelerator.is_main_process:
        save_run(fitted, scores, folder)
        clear_checkpoints(folder / CHECKPOINTS)
    accelerator.wait_for_everyone()
    return scores
