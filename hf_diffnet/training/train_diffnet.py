"""Training Diff-Net, with either encoder."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.special import log_softmax

from ..data.examples import Example
from ..data.overlap import fingerprint
from ..errors import ModelError
from ..modeling.rows_diffnet import Row
from ..recipes.keys import BiLSTMRecipe, DiffNetRecipe, TransformerRecipe
from ..statistics import MIN_ROWS, best_temperature, credits, platt_line
from ..storage.adapter import unmerge_adapter
from ..systems.base import warn_of_cuts
from ..systems.diffnet import DiffNetSystem
from ..systems.encoded import row_size
from .devices import score_across
from .feature_cache import checksum, keep_features
from .job import Job, Trained
from .junk import Junk
from .loop import Progress, Task, Validation
from .networks import adopt, make_trainable, new_bilstm, new_transformer
from .train_prose import calibrate, train_prose

# Junk candidates for each held-out row of a model with a fit. They help choose the epoch, and calibrate the fit.
HELD_OUT_JUNK = 4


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


def _renew(rows: list[Row], system: DiffNetSystem, junk: Junk, recipe: TransformerRecipe, epoch: int) -> list[int]:
    rows[:], _ = system.encode(junk.mixed_in(recipe.junk_endings, recipe.variation, f"{recipe.seed} {epoch}"))
    return [row_size(row) for row in rows]


def _without_junk(rows: Sequence[Example], logits: list[list[float]]) -> list[list[float]]:
    return [values[: len(row["endings"])] for values, row in zip(logits, rows, strict=True)]


def _fit_line(rows: Sequence[Example], spoilt: list[list[float]]) -> list[float] | None:
    """Platt scaling on the held-out rows, for a pool of half right endings, a quarter wrong ones and a quarter junk."""
    logits = _without_junk(rows, spoilt)
    right = [values[row["label"]] for values, row in zip(logits, rows, strict=True)]
    wrong = [v for values, row in zip(logits, rows, strict=True) for at, v in enumerate(values) if at != row["label"]]
    junk = [value for values, row in zip(spoilt, rows, strict=True) for value in values[len(row["endings"]) :]]
    weights = [share * len(rows) / len(part) for part, share in ((right, 2), (wrong, 1), (junk, 1)) for _ in part]
    return platt_line(right + wrong + junk, np.arange(len(weights)) < len(right), weights)


def _train_rows(
    system: DiffNetSystem, recipe: DiffNetRecipe, job: Job, weights: str
) -> tuple[Progress, list[list[float]]]:
    """Train on labelled rows, and calibrate. Also gives the logits of the held-out rows."""
    model, accelerator, splits = system.model, job.accelerator, job.splits
    has_fit = bool(model.config.fit_loss_weight and splits.validation)
    tried = Junk(splits.validation).mixed_in(HELD_OUT_JUNK, 0, "held out") if has_fit else splits.validation
    (rows, cut), (held_out, held_cut) = system.encode(splits.train), system.encode(tried)
    warn_of_cuts(cut + held_cut)
    labels = [row["label"] for row in splits.validation]
    width = max((len(row["endings"]) for row in tried), default=0)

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
    if isinstance(recipe, TransformerRecipe) and (recipe.junk_endings or recipe.variation):
        task.renew = partial(_renew, rows, system, Junk(splits.train), recipe)
    progress = job.train(model, task, recipe)

    logits = _without_junk(splits.validation, spoilt := progress.best_logits or [])
    temperature = model.config.temperature = best_temperature(logits, labels) if recipe.calibrate else 1.0
    if has_fit and recipe.calibrate and len(labels) >= MIN_ROWS:
        model.config.fit_line = _fit_line(splits.validation, [[value / temperature for value in row] for row in spoilt])
    return progress, [[value / temperature for value in row] for row in logits]


def train_diffnet(recipe: DiffNetRecipe, job: Job) -> Trained:
    system = _starting_point(recipe, job)
    model = system.model
    adapter = make_trainable(model, recipe)
    if job.start_adapter:
        unmerge_adapter(job.start_adapter, model)
    pretrained = [
        w for name, w in model.named_parameters() if ".transformer." in name or ".vectors." in name or job.start
    ]
    weights = checksum([*pretrained, *(b for name, b in model.named_buffers() if name.endswith(".fixed"))])
    model.to(job.accelerator.device)
    keep_features(system)

    prose = recipe if isinstance(recipe, TransformerRecipe) and recipe.layout == "prose" else None
    logits: list[list[float]] = []
    if prose:
        progress = train_prose(system, prose, job, weights)
    else:
        progress, logits = _train_rows(system, recipe, job, weights)
    trained = {name: weight.detach().cpu() for name, weight in model.named_parameters() if weight.requires_grad}
    if adapter:
        adapter.merge_and_unload()
    details: dict[str, Any] = {"fit_line": model.config.fit_line} if model.config.fit_line else {}
    if prose:
        details, logits = calibrate(system, prose, job), job.logits(system, job.splits.validation)
    details |= {
        "history": progress.history,
        "best_epoch": progress.best_epoch,
        "steps": progress.step,
        "training_seconds": round(progress.seconds, 1),
        "temperature": model.config.temperature,
        "trained_parameters": sum(weight.numel() for weight in trained.values()),
    }
    return Trained(system, recipe, logits, details, trained if adapter else None)
