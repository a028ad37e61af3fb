"""The recipe of a run that goes on from a saved model."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..files import StrPath
from ..hub.folder import CONFIG, RECIPE, fetch, read_json
from ..systems.opening import opening
from .recipe import DEFAULT_RECIPE, keys_of, load_recipe
from .settings import Recipe

logger = logging.getLogger(__name__)

# These only say how a new model is built. Its config holds the rest of its architecture.
_BUILDING_KEYS = ("encoder", "nli_head", "dropout", "vectors", "vocabulary_size", "lowercase", "encoder_reads_story")


def _fetch(start_from: StrPath) -> Path:
    with opening(start_from):
        return fetch(start_from)


def starting_recipe(start_from: StrPath | None) -> Recipe:
    return load_recipe(DEFAULT_RECIPE) if start_from is None else _saved_recipe(start_from, _fetch(start_from))


def _saved_recipe(start_from: StrPath, folder: Path) -> Recipe:
    """The recipe of a saved model or, if it has none, the paper's for its kind of encoder."""
    if (folder / RECIPE).is_file():
        recipe = load_recipe(folder / RECIPE)
        # The model has had its first stage.
        return load_recipe(recipe, corpus_stories=0, teacher=None) if "teacher" in keys_of(recipe) else recipe
    if (folder / CONFIG).is_file() and read_json(folder / CONFIG).get("encoder_type") == "bilstm":
        return load_recipe("bilstm")
    return load_recipe(DEFAULT_RECIPE, encoder=start_from)


def _architecture(recipe: Recipe, start_from: StrPath, folder: Path) -> dict[str, Any]:
    """What the saved model's config says of the recipe's keys. Nothing, if the recipe can't train that model."""
    if not (folder / CONFIG).is_file() or read_json(folder / CONFIG).get("encoder_type") != recipe.system:
        return {}
    from .networks import saved_architecture  # it needs torch

    with opening(start_from):
        return saved_architecture(folder, recipe)


def inherit(recipe: Recipe, start_from: StrPath) -> Recipe:
    """`recipe`, saying how the saved model was built, so that the new folder and its card are true."""
    folder = _fetch(start_from)
    earlier = _saved_recipe(start_from, folder)
    keys = [key for key in _BUILDING_KEYS if key in keys_of(recipe) and earlier.system == recipe.system]
    built = {key: getattr(earlier, key) for key in keys} | _architecture(recipe, start_from, folder)
    kept = {key: value for key, value in built.items() if value != getattr(recipe, key)}
    if kept:
        logger.warning(f"--from keeps how that model was built, in place of the recipe's: {kept}.")
    return replace(recipe, **kept)
