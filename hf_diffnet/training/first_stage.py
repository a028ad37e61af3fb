"""One pass over unlabelled stories before the labelled ones, on their own endings or on a teacher's answers."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.special import softmax

from ..data.catalog import search
from ..data.examples import Example, Story
from ..data.overlap import all_keys, corpus_keys, fingerprint
from ..data.sources import ReadOptions, describe_data, load_corpus, load_examples
from ..data.text import split_sentences
from ..errors import DataError, RecipeError
from ..loading import load_model
from ..recipes import load_recipe, recipe_names
from ..recipes.keys import MAX_CORPUS_STORIES, DiffNetRecipe, TransformerRecipe
from ..systems.base import warn_of_cuts
from ..systems.diffnet import DiffNetSystem
from ..systems.encoded import row_size
from .devices import score_across
from .feature_cache import cached, checksum
from .inputs import Splits
from .job import Fitted, Job
from .loop import Task
from .wrong_endings import with_wrong_endings

logger = logging.getLogger(__name__)


def _official_tests(options: ReadOptions | None) -> dict[str, list[Example]]:
    """Those that are in the data folder. A model is often scored on them later, without `--test`."""
    folder = (options or ReadOptions()).data_dir
    names = [f"{name}:test" for name in ("v1.0", "v1.5") if search(name, "test", folder)]
    return {name: load_examples(name, options) for name in names}


def corpus_examples(
    recipe: TransformerRecipe, splits: Splits, options: ReadOptions | None
) -> tuple[list[Example], frozenset[str], dict[str, Any]]:
    """The examples, the keys of their stories, and what `scores.json` says of them. They follow from `split_seed`."""
    corpus: list[Story] = [
        {"id": row["id"], "story": split_sentences(row["story"])} for row in load_corpus(recipe.corpus, options)
    ]
    tests = _official_tests(options)
    labelled = all_keys(
        row for rows in (splits.given_for_training, splits.validation, splits.test, *tests.values()) for row in rows
    )
    whole = [story for story in corpus if len(story["story"]) > 1]
    usable = [story for story in whole if labelled.isdisjoint(corpus_keys([story]))]
    pool = [usable[at] for at in np.random.default_rng(recipe.split_seed).permutation(len(usable))[:MAX_CORPUS_STORIES]]
    examples = with_wrong_endings(pool, recipe.corpus_stories) if pool else []
    left_out = (
        f"Of its {len(corpus):,} stories, {len(whole) - len(usable):,} are in a labelled split "
        f"and {len(corpus) - len(whole):,} have only one sentence"
    )
    if not examples:
        raise DataError(f"{recipe.corpus} needs two usable stories that end differently. {left_out}.")
    logger.log(
        logging.WARNING if len(examples) < recipe.corpus_stories else logging.INFO,
        f"{recipe.corpus} gives {len(examples):,} of the {recipe.corpus_stories:,} stories asked for. {left_out}.",
    )
    details = {"stories": len(examples), "in_labelled_splits": len(whole) - len(usable), "checked_against": list(tests)}
    return examples, corpus_keys(pool[: recipe.corpus_stories]), describe_data(recipe.corpus) | details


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

    rows = system.encode(examples)
    warn_of_cuts(rows.cut, len(rows))

    def collate(numbers: list[int]) -> dict[str, torch.Tensor]:
        return system.pad([rows[n] for n in numbers]) | {name: values[numbers] for name, values in targets.items()}

    hashes = main.hashes | {"corpus data": fingerprint(examples), "teacher's weights": teacher_weights}
    task = Task([row_size(row) for row in rows], collate, main.validate, hashes)
    progress = job.for_stage("corpus").fit(system.model, task, replace(recipe, epochs=1))
    return details | {"history": progress.history, "training_seconds": round(progress.seconds, 1)}
