"""Fitting whichever system a recipe names, scoring it, and writing its folder."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from scipy.special import softmax

from ..analysis.evaluation import summarise, warn_if_seen
from ..data.overlap import all_keys, count_seen
from ..environment import describe_environment, peak_memory_gb
from ..errors import RecipeError
from ..files import write_json
from ..hub.card import model_card
from ..hub.folder import CARD, FOLDER_FORMAT, RECIPE, SCORES, new_model, write_trained_on
from ..systems.base import warn_of_cuts
from .fit_diffnet import fit_diffnet
from .job import Fitted, Job
from .recipe import is_local, publishable, to_yaml
from .settings import LSTM, DiffNetRecipe, Recipe


def fit_system(recipe: Recipe, job: Job) -> Fitted:
    if isinstance(recipe, DiffNetRecipe):
        return fit_diffnet(recipe, job)
    if job.start is not None:
        raise RecipeError(f"--from goes on training a Diff-Net, and {recipe.name} is a baseline.")
    from .fit_baselines import fit_baseline

    return fit_baseline(recipe, job)


def score_run(fitted: Fitted, job: Job, started: float) -> dict[str, Any]:
    """The contents of `scores.json`. It holds no local path, since it is published with the model."""
    system, accelerator, splits = fitted.system, job.accelerator, job.splits
    uses_labels = fitted.recipe.system not in ("lm", "pmi")
    fitted_on = system.trained_on | (all_keys(splits.train) if uses_labels else set())
    system.trained_on |= all_keys(splits.given_for_training) if uses_labels else set()
    results: dict[str, Any] = {"validation": None, "test": None}
    if splits.validation:
        seen = warn_if_seen(splits.validation, fitted_on, "Validation: the model")
        results["validation"] = summarise(
            [softmax(row).tolist() for row in fitted.validation_logits], splits.validation, seen
        )
    if splits.test:
        warn_if_seen(splits.test, system.trained_on | all_keys(splits.validation), "Test: the model")
        cut_before = system.rows_cut
        scores = [softmax(row).tolist() for row in job.logits(system, splits.test)]
        warn_of_cuts(system.rows_cut - cut_before, len(splits.test[:: accelerator.num_processes]))
        results["test"] = summarise(scores, splits.test, count_seen(splits.test, system.trained_on))
    base = getattr(fitted.recipe, "encoder", None) or getattr(fitted.recipe, "language_model", None)
    return {
        "format_version": FOLDER_FORMAT,
        "recipe": publishable(fitted.recipe),
        "base_model": base if base and base != LSTM and not is_local(base) else None,
        "continued": job.start is not None,
        "data": splits.description,
        "trained_rows": len(splits.train),
        **results,
        **fitted.details,
        "precision": accelerator.mixed_precision.replace("no", "fp32"),
        "processes": accelerator.num_processes,
        "seconds": round(time.perf_counter() - started, 1),
        "peak_memory_gb": peak_memory_gb(),
        **describe_environment(),
    }


def save_run(fitted: Fitted, scores: dict[str, Any], folder: Path) -> None:
    system: Any = fitted.system
    with new_model(folder, "diffnet" if isinstance(fitted.recipe, DiffNetRecipe) else fitted.recipe.system) as staging:
        system.save(staging)
        write_trained_on(staging, system.trained_on)
        (staging / RECIPE).write_text(to_yaml(asdict(fitted.recipe)), encoding="utf-8")
        write_json(staging / SCORES, scores)
        model_card(scores).save(staging / CARD)
