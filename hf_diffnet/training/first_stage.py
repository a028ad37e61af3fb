"""One pass over unlabelled stories before the labelled ones, on their own endings or on a teacher's answers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from scipy.special import softmax

from ..data.examples import Example
from ..data.overlap import fingerprint
from ..errors import RecipeError
from ..systems.base import warn_of_cuts
from ..systems.diffnet import DiffNetSystem, row_size
from ..systems.loading import load_model
from .corpus import corpus_examples
from .devices import score_across
from .feature_cache import cached
from .job import Fitted, Job, checksum
from .loop import Task
from .recipe import load_recipe, recipe_names
from .settings import DiffNetRecipe, TransformerRecipe

Fit = Callable[[DiffNetRecipe, Job], Fitted]


def _teacher(name: str, seed: int, job: Job, fit: Fit) -> DiffNetSystem:
    """A saved model, or a recipe that is trained here: on the student's rows, and with the same ones held out."""
    if name in recipe_names() or name.lower().endswith((".yaml", ".yml")):
        recipe = load_recipe(name, seed=seed)
        if getattr(recipe, "teacher", None):
            raise RecipeError(f"The teacher {name} has a teacher of its own. Train it first, and give its folder.")
        teacher = fit(recipe, job.for_stage("teacher")).system if isinstance(recipe, DiffNetRecipe) else None
    else:
        teacher = load_model(name, device=str(job.accelerator.device))
    if not isinstance(teacher, DiffNetSystem):
        raise RecipeError(f"The teacher {name} must be a Diff-Net: not a baseline or an exported model.")
    return teacher


def _answers(teacher: DiffNetSystem, weights: str, examples: Sequence[Example], job: Job) -> torch.Tensor:
    """The teacher's probabilities. They can take longer than the training, so they are kept for `--resume`."""
    look_up = cached(f"{weights} {teacher.processor.max_length} {teacher.model.config.to_json_string()}")
    logits = score_across(job.accelerator, partial(look_up, teacher.logits), examples, 2)
    return torch.tensor(softmax(logits, axis=1), dtype=torch.float32)


def fit_first_stage(system: DiffNetSystem, recipe: TransformerRecipe, job: Job, main: Task, fit: Fit) -> dict[str, Any]:
    """Train `system` on the corpus, and score it on the held-out rows of `main`. The result is for `scores.json`."""
    examples, keys, details = corpus_examples(recipe, job.splits, job.options)
    system.trained_on |= keys
    targets, teacher_weights = {"labels": torch.tensor([example["label"] for example in examples])}, ""
    if recipe.teacher:
        teacher = _teacher(recipe.teacher, recipe.seed, job, fit)
        teacher_weights = checksum(teacher.model.state_dict().values())
        targets["teacher_scores"] = _answers(teacher, teacher_weights, examples, job)
        details["teacher_accuracy"] = targets["teacher_scores"].argmax(1).eq(targets["labels"]).double().mean().item()
        system.trained_on |= teacher.trained_on
        del teacher  # its memory is the student's from here

    cut_before, rows = system.rows_cut, system.encode(examples)
    warn_of_cuts(system.rows_cut - cut_before, len(rows))

    def collate(numbers: list[int]) -> dict[str, torch.Tensor]:
        return system.pad([rows[n] for n in numbers]) | {name: values[numbers] for name, values in targets.items()}

    hashes = main.hashes | {"corpus data": fingerprint(examples), "teacher's weights": teacher_weights}
    task = Task([row_size(row) for row in rows], collate, main.validate, hashes)
    progress = job.for_stage("corpus").fit(system.model, task, replace(recipe, epochs=1))
    return details | {"history": progress.history, "training_seconds": round(progress.seconds, 1)}
