"""Reading, checking and writing recipes."""

import logging
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any, get_args, get_origin

import yaml
from pydantic import TypeAdapter, ValidationError

from ..data.problems import quote
from ..errors import RecipeError
from ..files import StrPath
from ..modeling.files_diffnet import check_format_version
from .keys import RECIPE_FORMAT, SYSTEMS, Recipe

logger = logging.getLogger(__name__)

RECIPES = Path(__file__).parent
DEFAULT_RECIPE = "bert-large"
MAX_RECIPE_BYTES = 100_000
_LOCATIONS = ("encoder", "vectors", "corpus", "language_model")
_validator: Any = cache(TypeAdapter)

# For each key, its value and the place that gave it.
Given = dict[str, tuple[Any, str]]


def recipe_names() -> list[str]:
    """The names of the bundled recipes."""
    return sorted(path.stem for path in RECIPES.glob("*.yaml"))


def _suggest(word: str, known: Iterable[str]) -> str:
    close = get_close_matches(word, list(known), n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(known)}."


def _as_typed(value: Any, kind: Any) -> Any:
    """What people type for a list, for no value and for a path, in the form that pydantic takes."""
    if get_origin(kind) is list and not isinstance(value, list | tuple):
        return re.findall(r"[^\s,\[\]]+", value) if isinstance(value, str) else [value]
    if value in ("null", "none", "None") and type(None) in get_args(kind):
        return None
    # As text, `true` is no number.
    return os.path.expanduser(str(value).strip()) if isinstance(value, str | bool | os.PathLike) else value


class _UniqueKeyLoader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in names[:index]:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value!r} is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def _overridden(given: Given, changes: Given) -> Given:
    """A commit belongs to its encoder, and goes with it."""
    moved = "encoder" in given and changes.get("encoder", given["encoder"])[0] != given["encoder"][0]
    return {key: value for key, value in given.items() if key != "encoder_revision" or not moved} | changes


def _without_first_stage(stored: Mapping[str, Any], system: Any) -> dict[str, Any]:
    """Stored transformer recipes may have the keys of a first stage of training, on a corpus."""
    retired = ("corpus", "corpus_stories", "teacher") if system == "transformer" else ()
    return {key: value for key, value in stored.items() if key not in retired}


def _read(source: StrPath) -> Given:
    """The keys of a recipe, and of the one that it `extends`."""
    is_named = str(source) in recipe_names()
    path = RECIPES / f"{source}.yaml" if is_named else Path(source)
    if not path.is_file():
        raise RecipeError(f"{str(source)!r} is neither a recipe nor a file. {_suggest(str(source), recipe_names())}")
    if path.stat().st_size > MAX_RECIPE_BYTES:
        raise RecipeError(f"{source} is larger than {MAX_RECIPE_BYTES:,} bytes, so it is no recipe.")
    try:
        with path.open("rb") as file:
            values = yaml.load(file, _UniqueKeyLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise RecipeError(f"{source} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(values, dict):
        raise RecipeError(f"{source} must hold lines of `key: value`.")
    check_format_version(values.pop("format_version", RECIPE_FORMAT), source, RECIPE_FORMAT, RecipeError)
    parent = values.pop("extends", None)
    if parent is not None and parent not in recipe_names():
        raise RecipeError(f"{source} extends {parent!r}, which is no recipe. {_suggest(str(parent), recipe_names())}")
    if values.get("corpus_stories"):
        logger.warning(f"{source} has a first stage, which is no longer run. See CHANGELOG.md.")
    inherited = _read(parent) if parent else {}
    values = _without_first_stage(values, values.get("system") or inherited.get("system", [None])[0])
    own = {str(key): (value, str(source)) for key, value in {"name": path.stem, **values}.items()}
    return _overridden(inherited, own)


def keys_of(recipe: Recipe) -> set[str]:
    """The names of the keys that this kind of recipe has."""
    return {field.name for field in fields(recipe)}


def with_defaults(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of an earlier run. A key that was added since then had, in effect, its default."""
    used = dict(stored) if stored.get("corpus_stories") else _without_first_stage(stored, stored["system"])
    return asdict(SYSTEMS.get(stored["system"], Recipe)(system=stored["system"])) | used


def load_recipe(source: StrPath | Recipe = DEFAULT_RECIPE, /, **changes: Any) -> Recipe:
    """Give the settings of a training run, to inspect or to pass to `train`.

    Args:
        source: A bundled recipe's name, a YAML file, or a recipe.
        **changes: Keys to change. A value may be given as text, as it is for `--set`.

    Raises:
        RecipeError: If the recipe or a key is unknown, or a value is out of its range.

    Example:
        >>> load_recipe("fast", epochs="4").epochs
        4
    """
    given = {k: (v, source.name) for k, v in asdict(source).items()} if isinstance(source, Recipe) else _read(source)
    given = _overridden(given, {key: (value, "the options") for key, value in changes.items()})
    system, place = given.get("system", (None, source))
    if not isinstance(system, str) or system not in SYSTEMS:
        raise RecipeError(f"{place} must have `extends: RECIPE`, or a `system` that is one of: {', '.join(SYSTEMS)}.")
    kinds = {field.name: field.type for field in fields(SYSTEMS[system])}
    for key, (_, place) in given.items():
        if key not in kinds:
            raise RecipeError(f"Unknown key {key!r} in {place}: a {system} recipe has none. {_suggest(key, kinds)}")
    try:
        values = {key: _as_typed(value, kinds[key]) for key, (value, _) in given.items()}
        recipe: Any = _validator(SYSTEMS[system]).validate_python(values)
    except ValidationError as error:
        fault = error.errors()[0]
        value, place = given[key := str(fault["loc"][0])]
        raise RecipeError(f"{key} in {place} is {quote(value)}. {fault['msg']}.") from None
    if getattr(recipe, "c_values", None) == []:
        raise RecipeError("c_values is empty, and must hold at least one value of C.")
    if getattr(recipe, "adapter_only", False) and not recipe.lora_rank:
        raise RecipeError("adapter_only saves a LoRA adapter. Set lora_rank above 0.")
    return recipe


def parse_assignments(assignments: Iterable[str]) -> dict[str, str]:
    """The changes that `--set KEY=VALUE` asks for."""
    changes = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals or not key.strip():
            raise RecipeError(f"--set takes KEY=VALUE, and got {assignment!r}.")
        changes[key.strip().replace("-", "_")] = value.strip()
    return changes


def is_local(location: str) -> bool:
    """Whether a key's value is a path on this machine, and not a name on the Hub."""
    return (
        os.path.isabs(location)
        or location.startswith((".", "~"))
        or os.path.exists(location)
        or (location.count("/") > 1 and not location.startswith("hub:"))
    )


def publishable(recipe: Recipe) -> dict[str, Any]:
    """The recipe's keys, with each local path cut down to its last part."""
    values = asdict(recipe)
    return values | {key: Path(values[key]).name for key in _LOCATIONS if values.get(key) and is_local(values[key])}


def to_yaml(values: Mapping[str, Any]) -> str:
    """The text of a recipe file with these keys."""
    return yaml.safe_dump({"format_version": RECIPE_FORMAT, **values}, sort_keys=False, allow_unicode=True)
