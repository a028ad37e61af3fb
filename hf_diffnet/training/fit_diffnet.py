"""Training Diff-Net, with either encoder."""

from typing import Any

import torch
from scipy.special import log_softmax

from ..data.overlap import fingerprint
from ..errors import ModelError
from ..recipes.keys import BiLSTMRecipe, DiffNetRecipe, TransformerRecipe
from ..statistics import credits, fit_temperature
from ..systems.base import warn_of_cuts
from ..systems.diffnet import DiffNetSystem, row_size
from .devices import score_across
from .feature_cache import checksum, keep_features
from .job import Fitted, Job
from .loop import Task, Validation
from .networks import adopt, make_trainable, new_bilstm, new_transformer


def _starting_point(recipe: DiffNetRecipe, job: Job) -> DiffNetSystem:
    if isinstance(job.start, DiffNetSystem):
        adopt(job.start.model, recipe)
        return job.start
    if job.start is not None:
        raise ModelError("--from takes a Diff-Net model folder: not a baseline, an ensemble or an exported model.")
    torch.manual_seed(recipe.seed)
    if isinstance(recipe, BiLSTMRecipe):
        return DiffNetSystem(new_bilstm(recipe, job.splits.train))
    assert isinstance(recipe, TransformerRecipe)
    return DiffNetSystem(new_transformer(recipe))


def fit_diffnet(recipe: DiffNetRecipe, job: Job) -> Fitted:
    system = _starting_point(recipe, job)
    model, accelerator, splits = system.model, job.accelerator, job.splits
    make_trainable(model, recipe)
    pretrained = [
        w for name, w in model.named_parameters() if ".transformer." in name or ".vectors." in name or job.start
    ]
    weights = checksum([*pretrained, *(b for name, b in model.named_buffers() if name.endswith(".fixed"))])
    model.to(accelerator.device)
    keep_features(system)

    rows, held_out = system.encode(splits.train), system.encode(splits.validation)
    warn_of_cuts(rows.cut + held_out.cut, len(rows) + len(held_out))
    labels = [row["label"] for row in splits.validation]
    width = max((len(row["endings"]) for row in splits.validation), default=0)

    def collate(numbers: list[int]) -> dict[str, torch.Tensor]:
        return system.pad([rows[n] for n in numbers]) | {
            "labels": torch.tensor([splits.train[n]["label"] for n in numbers])
        }

    def validate() -> Validation:
        logits = score_across(accelerator, system.run, held_out, width)
        loss = -sum(float(log_softmax(row)[label]) for row, label in zip(logits, labels, strict=True)) / len(labels)
        return Validation(loss, float(credits(logits, labels).mean()) if loss == loss else None, logits)

    hashes = {
        "training data": fingerprint(splits.train),
        "validation data": fingerprint(splits.validation),
        "starting weights": weights,
    }
    task = Task([row_size(row) for row in rows], collate, validate if labels else None, hashes)
    details: dict[str, Any] = {}
    if isinstance(recipe, TransformerRecipe) and recipe.corpus_stories:
        from .first_stage import fit_first_stage  # it needs scikit-learn, which is slow to import

        details["corpus"] = fit_first_stage(system, recipe, job, task, fit_diffnet)
    progress = job.fit(model, task, recipe)

    logits = progress.best_logits or []
    temperature = model.config.temperature = fit_temperature(logits, labels) if recipe.calibrate else 1.0
    details |= {
        "history": progress.history,
        "best_epoch": progress.best_epoch,
        "steps": progress.step,
        "training_seconds": round(progress.seconds, 1),
        "temperature": temperature,
        "trained_parameters": sum(weight.numel() for weight in model.parameters() if weight.requires_grad),
    }
    return Fitted(system, recipe, [[value / temperature for value in row] for row in logits], details)
