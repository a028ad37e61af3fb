"""Judging a setting without touching a test split."""

import tempfile
from typing import Any

import numpy as np

from ..data.overlap import folds
from ..data.sources import ReadOptions, describe_data, load_examples
from ..environment import describe_environment
from ..recipes import load_recipe, publishable
from ..recipes.keys import Recipe
from .run import train


def cross_validate(recipe: Recipe, data: Any, count: int, options: ReadOptions | None = None) -> dict[str, Any]:
    """The held-out accuracy and loss after each epoch, over `count` folds. No fold stops early or picks an epoch."""
    rows = load_examples(data, options, answers="required")
    parts, curves = folds(rows, count, recipe.split_seed), []
    for part in map(set, parts):
        kept, held = ([row for at, row in enumerate(rows) if (at in part) == side] for side in (False, True))
        with tempfile.TemporaryDirectory() as folder:
            scores = train(
                load_recipe(recipe, patience=10**6), train=kept, validation=held, output_dir=folder, options=options
            )
        curves.append([[epoch["validation_accuracy"], epoch["validation_loss"]] for epoch in scores["history"]])
    sizes = list(map(len, parts))
    accuracy, loss = np.average(curves, axis=0, weights=sizes).round(4).T.tolist()
    figures = {"accuracy_by_epoch": accuracy, "loss_by_epoch": loss}
    settings = {"recipe": publishable(recipe), "data": describe_data(data)["name"], "folds": count, "n": len(rows)}
    return {**settings, **figures, **describe_environment()}
