"""Reading, checking and writing recipes."""

import logging
import os
import types
from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import yaml

from ..errors import RecipeError
from ..files import StrPath
from ..modeling.files_diffnet import check_format_version
from .keys import ADDED_KEYS, RECIPE_FORMAT, SYSTEMS, Recipe

logger = logging.getLogger(__name__)

RECIPES = Path(__file__).parent
DEFAULT_RECIPE = "bert-large"
MAX_RECIPE_BYTES = 100_000
_LOCATIONS = ("encoder", "vectors", "corpus", "language_model")
_WORDS = {"true": True, "yes": True, "false": False, "no": False}

# For each key, its value and the place that gave it.
Given = dict[str, tuple[Any, str]]


def recipe_names() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.yaml"))


def _suggest(word: str, known: Iterable[str]) -> str:
    close = get_close_matches(word, list(known), n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(known)}."


def _convert(value: Any, kind: Any) -> Any:
    """`value`, or the text that was typed for it, as `kind`. A ValueError says what it must be."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, types.UnionType):
        return None if value is None or value in ("null", "none", "None") else _convert(value, arguments[0])
    if origin is list:
        items = (
            [part.strip() for part in value.strip("[]").split(",") if part.strip()] if isinstance(value, str) else value
        )
        return [_convert(item, arguments[0]) for item in (items if isinstance(items, list | tuple) else [items])]
    if origin is Literal:
        if value not in arguments:
            raise ValueError(f"one of: {', '.join(arguments)}")
        return value
    if origin is Annotated:
        number, limits = arguments
        try:
            converted = number(str(value)) if isinstance(value, str | int | float) else None
        except ValueError:
            converted = None
        if converted is None or not limits.low <= converted <= limits.high:
            raise ValueError(limits.words)
        return converted
    if kind is bool:
        if not isinstance(value, str | bool) or str(value).lower() not in _WORDS:
            raise ValueError("true or false")
        return _WORDS[str(value).lower()]
    if not isinstance(value, str | os.PathLike) or not str(value).strip():
        raise ValueError("a name or a path")
    return os.path.expanduser(value)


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
    return {field.name for field in fields(recipe)}


def with_defaults(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of an earlier run. A key that was added since then had, in effect, its default."""
    used = dict(stored) if stored.get("corpus_stories") else _without_first_stage(stored, stored["system"])
    return asdict(SYSTEMS.get(stored["system"], Recipe)(system=stored["system"])) | used


def without_added_defaults(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings as the first release would have listed them, where they use nothing that came later."""
    return {key: value for key, value in settings.items() if key not in ADDED_KEYS or value != ADDED_KEYS[key]}


def load_recipe(source: StrPath | Recipe = DEFAULT_RECIPE, /, **changes: Any) -> Recipe:
    """A recipe by its name or from a YAML file, with some keys changed. Values may be given as text."""
    given = {k: (v, source.name) for k, v in asdict(source).items()} if isinstance(source, Recipe) else _read(source)
    given = _overridden(given, {key: (value, "the options") for key, value in changes.items()})
    system, place = given.get("system", (None, source))
    if not isinstance(system, str) or system not in SYSTEMS:
        raise RecipeError(f"{place} must have `extends: RECIPE`, or a `system` that is one of: {', '.join(SYSTEMS)}.")
    kinds = get_type_hints(SYSTEMS[system], include_extras=True)
    values = {}
    for key, (value, place) in given.items():
        if key not in kinds:
            raise RecipeError(f"Unknown key {key!r} in {place}: a {system} recipe has none. {_suggest(key, kinds)}")
        try:
            values[key] = _convert(value, kinds[key])
        except ValueError as error:
            shown = repr(value)[:80] if isinstance(value, str | int | float | None) else f"a {type(value).__name__}"
            raise RecipeError(f"{key} in {place} is {shown}, and must be {error}.") from None
    if values.get("c_values") == []:
        raise RecipeError("c_values is empty, and must hold at least one value of C.")
    if values.get("adapter_only") and not values.get("lora_rank"):
        raise RecipeError("adapter_only saves a LoRA adapter. Set lora_rank above 0.")
    return SYSTEMS[system](**values)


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
    return yaml.safe_dump({"format_version": RECIPE_FORMAT, **values}, sort_keys=False, allow_unicode=True)
