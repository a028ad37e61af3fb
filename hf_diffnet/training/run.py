"""`train`: from a recipe and data to a fitted system, its scores and its folder."""

import logging
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scipy.special import softmax

from ..analysis.evaluation import summarise, warn_if_seen
from ..data.examples import Example
from ..data.options import ReadOptions
from ..data.overlap import all_keys, count_seen
from ..data.sources import Data, describe_data, input_files, several
from ..environment import describe_environment, peak_memory_gb
from ..errors import RecipeError, TrainingError, is_out_of_memory
from ..files import StrPath, refuse_overwriting_inputs, write_json
from ..loading import load_model
from ..modeling.files_diffnet import TRAINED_ON, write_trained_on
from ..recipes import is_local, load_recipe, publishable, to_yaml, with_defaults
from ..recipes.keys import LSTM, DiffNetRecipe, Recipe
from ..storage.card import model_card
from ..storage.folder import (
    CARD,
    CONFIG,
    FOLDER_FORMAT,
    RECIPE,
    SCORES,
    claim,
    fetch,
    guard_output,
    holds_model,
    new_model,
    read_json,
)
from .inputs import Splits, inherit, input_hashes, read_splits, reads_corpus, starting_recipe

if TYPE_CHECKING:
    from accelerate import Accelerator

    from .job import Job, Trained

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
    guard_output(folder, overwrite)


def train(
    recipe: StrPath | Recipe | None = None,
    *,
    train: Data | Sequence[Data] | None = None,
    output_dir: StrPath,
    text: StrPath | Sequence[StrPath] | None = None,
    validation: Data | None = None,
    test: Data | None = None,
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

    `train`, `validation` and `test` are each a file, a named split or rows, or a list of those. `text` is one or more
    files or folders of plain prose, which needs no labels. The recipe defaults to that of the model `start_from`, or
    else to `bert-large`. `perturb` changes each split once it is read, as a retrained probe does.

    Example:
        >>> scores = train("fast", train="sample:train", test="sample:test", output_dir="out/example", max_steps=1)
        >>> scores["test"]["n"]
        40
    """
    started, folder = time.perf_counter(), Path(output_dir).expanduser()
    resolved = load_recipe(recipe or starting_recipe(start_from), **changes)
    if start_from is not None:
        resolved = inherit(resolved, start_from)
    sources = {"train": train, "validation": validation, "test": test}
    splits = read_splits(resolved, sources, options, several(text))  # type: ignore[arg-type]
    if perturb:
        splits = splits._replace(
            train=perturb(splits.train), validation=perturb(splits.validation), test=perturb(splits.test)
        )
    inputs = [file for given in sources.values() for data in several(given) for file in input_files(data, options)]
    refuse_overwriting_inputs([folder / name for name in (CARD, CONFIG, SCORES, TRAINED_ON)], inputs)
    guard_output(folder, overwrite=True, source=start_from)

    # Only now, so that a mistake above is reported without waiting for torch.
    from ..storage.publishing import check_repository, push
    from .devices import make_accelerator

    trackers = [report_to] if isinstance(report_to, str) else report_to
    accelerator = make_accelerator(trackers, folder)
    with ExitStack() as stack:
        if accelerator.is_main_process:
            stack.enter_context(claim(folder))
        scores = _finished_run(folder, resolved, splits, start_from, options) if resume else None
        if accelerator.is_main_process:
            if scores is None:
                _check_folder(folder, resume, overwrite)
            if push_to_hub:
                corpus = describe_data(getattr(resolved, "corpus", "")) if reads_corpus(resolved) else None
                planned = {"data": splits.description, "corpus": corpus, "continued": start_from is not None}
                check_repository(push_to_hub, private, resolved.system, planned)
        accelerator.wait_for_everyone()
        if scores is None:
            scores = _run(accelerator, resolved, splits, folder, start_from, resume, options, started)
        elif accelerator.is_main_process:
            logger.info(f"The run in {folder} is finished already.")
        if push_to_hub and accelerator.is_main_process:
            logger.info(f"Published at {push(folder, push_to_hub, private=private)}")
    return scores


def _run(
    accelerator: "Accelerator",
    recipe: Recipe,
    splits: Splits,
    folder: Path,
    start_from: StrPath | None,
    resume: bool,
    options: ReadOptions | None,
    started: float,
) -> dict[str, Any]:
    from .checkpoints import clear_checkpoints
    from .devices import choose_precision
    from .job import Job

    start = None if start_from is None else load_model(start_from, device="cpu")

    @cache
    def discard_earlier_run() -> None:
        if accelerator.is_main_process and not resume:
            clear_checkpoints(folder / CHECKPOINTS)

    accelerator.init_trackers("logs", {key: str(value) for key, value in asdict(recipe).items()})
    precision = choose_precision(getattr(recipe, "precision", "fp32"), accelerator.device)
    job = Job(accelerator, precision, splits, options, folder / CHECKPOINTS, resume, start, discard_earlier_run)
    if start_from is not None and getattr(recipe, "adapter_only", False):
        job.start_adapter = fetch(start_from)
    hashes = input_hashes(recipe, start_from, options)
    try:
        with warnings.catch_warnings(action=None if accelerator.is_main_process else "ignore"):
            trained = train_system(recipe, job)
            scores = score_run(trained, job, started) | {"input_files": hashes}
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
        save_run(trained, scores, folder)
        clear_checkpoints(folder / CHECKPOINTS)
    accelerator.wait_for_everyone()
    return scores


def train_system(recipe: Recipe, job: "Job") -> "Trained":
    if isinstance(recipe, DiffNetRecipe):
        from .train_diffnet import train_diffnet

        return train_diffnet(recipe, job)
    if job.start is not None:
        raise RecipeError(f"--from goes on training a Diff-Net, and {recipe.name} is a baseline.")
    from .train_baselines import train_baseline

    return train_baseline(recipe, job)


def _encoder_commit(recipe: Recipe, job: "Job") -> str | None:
    from ..modeling.pretrained_diffnet import cached_commit

    encoder, revision = getattr(recipe, "encoder", None), getattr(recipe, "encoder_revision", None)
    return cached_commit(encoder, revision) if encoder and not is_local(encoder) and job.start is None else revision


def score_run(trained: "Trained", job: "Job", started: float) -> dict[str, Any]:
    """The contents of `scores.json`. It holds no local path, since it is published with the model."""
    system, accelerator, splits = trained.system, job.accelerator, job.splits
    uses_labels = trained.recipe.system not in ("lm", "pmi")
    fitted_on = system.trained_on | (all_keys(splits.train) if uses_labels else set())
    system.trained_on |= all_keys(splits.given_for_training) if uses_labels else set()
    results: dict[str, Any] = {"validation": None, "test": None}
    if splits.validation:
        seen = warn_if_seen(splits.validation, fitted_on, "Validation: the model")
        results["validation"] = summarise(
            [softmax(row).tolist() for row in trained.validation_logits], splits.validation, seen
        )
    if splits.test:
        warn_if_seen(splits.test, system.trained_on | all_keys(splits.validation), "Test: the model")
        scores = [softmax(row).tolist() for row in job.logits(system, splits.test)]
        results["test"] = summarise(scores, splits.test, count_seen(splits.test, system.trained_on))
    base = getattr(trained.recipe, "encoder", None) or getattr(trained.recipe, "language_model", None)
    return {
        "format_version": FOLDER_FORMAT,
        "recipe": publishable(trained.recipe),
        "base_model": base if base and base != LSTM and not is_local(base) else None,
        "base_model_revision": _encoder_commit(trained.recipe, job),
        "continued": job.start is not None,
        "data": splits.description,
        "trained_rows": len(splits.train),
        **results,
        **trained.details,
        "precision": job.precision,
        "processes": accelerator.num_processes,
        "seconds": round(time.perf_counter() - started + job.earlier_seconds, 1),
        "peak_memory_gb": peak_memory_gb(),
        **describe_environment(),
    }


def save_run(trained: "Trained", scores: dict[str, Any], folder: Path) -> None:
    system: Any = trained.system
    commit = scores["base_model_revision"]
    recipe: Any = load_recipe(trained.recipe, encoder_revision=commit) if commit else trained.recipe
    kind = "diffnet" if isinstance(recipe, DiffNetRecipe) else recipe.system
    with new_model(folder, "adapter" if getattr(recipe, "adapter_only", False) else kind) as staging:
        if trained.adapter and recipe.adapter_only:
            from ..storage.adapter import save_adapter

            save_adapter(staging, system.model, trained.adapter, recipe.encoder, recipe.encoder_revision)
        else:
            system.save(staging)
        write_trained_on(staging, system.trained_on)
        (staging / RECIPE).write_text(to_yaml(asdict(recipe)), encoding="utf-8")
        write_json(staging / SCORES, scores)
        model_card(scores).save(staging / CARD)
