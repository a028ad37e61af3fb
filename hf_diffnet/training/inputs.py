"""What a run starts from: its rows, the files that its recipe names, and the model that it goes on from."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from ..data.examples import Example
from ..data.options import ReadOptions
from ..data.overlap import fingerprint, hold_out
from ..data.prose import load_prose
from ..data.sources import Data, describe_data, input_files, load_examples, several
from ..errors import DataError, RecipeError, opening_model
from ..files import StrPath, file_hash
from ..recipes import DEFAULT_RECIPE, keys_of, load_recipe
from ..recipes.keys import LSTM, Recipe
from ..storage.folder import ADAPTER_1, CONFIG, RECIPE, fetch, read_json, read_manifest

logger = logging.getLogger(__name__)

MIN_SENTENCES = 20


class Splits(NamedTuple):
    train: list[Example]
    validation: list[Example]
    test: list[Example]
    given_for_training: list[Example]  # with the rows held out of it, which chose the epoch
    description: dict[str, Any]
    texts: Sequence[list[str]] = ()  # plain prose, as each text's sentences
    held_texts: Sequence[list[str]] = ()


def _read_split(given: Sequence[Data], options: ReadOptions | None) -> tuple[list[Example], dict[str, Any]]:
    loaded = [load_examples(data, options, answers="required") for data in given]
    parts: list[dict[str, Any]] = [
        describe_data(data) | {"rows": len(rows)} for data, rows in zip(given, loaded, strict=True)
    ]
    rows, whole = [row for part in loaded for row in part], parts[0]
    if len(parts) > 1:
        whole = {
            "name": " and ".join(part["name"] for part in parts),
            "terms": " ".join(dict.fromkeys(part["terms"] for part in parts)),
            "language": whole["language"] if all(part["language"] == whole["language"] for part in parts) else None,
            "parts": parts,
        }
    return rows, whole | {"rows": len(rows), "fingerprint": fingerprint(rows)}


def _read_texts(names: Sequence[StrPath], recipe: Recipe) -> tuple[list[list[str]], list[list[str]], dict[str, Any]]:
    """Whole texts are held out or, where there are too few for that, the end of each."""
    from .lessons import sentences_of  # it needs scikit-learn

    if getattr(recipe, "layout", None) != "prose":
        raise RecipeError("--text needs the prose layout. Use it with --from builtin:ranker, or with --recipe ranker.")
    found = list(map(sentences_of, load_prose(names)))
    texts, share = [text for text in found if len(text) > 1], recipe.validation_fraction
    if (sentences := sum(map(len, texts))) < MIN_SENTENCES:
        raise DataError(f"--text gives {sentences} sentences that have a neighbour, and needs {MIN_SENTENCES} or more.")
    if len(texts) < len(found):
        logger.warning(f"Left out {len(found) - len(texts):,} of the texts, which have fewer than two sentences.")
    if len(texts) * share >= 1:
        chosen = set(Random(recipe.split_seed).sample(range(len(texts)), int(len(texts) * share)))
        cuts = [0 if at in chosen else len(text) for at, text in enumerate(texts)]
    else:
        cuts = [len(text) - int(len(text) * share) for text in texts]
    kept = [text[:cut] for text, cut in zip(texts, cuts, strict=True) if cut > 1]
    held = [text[cut:] for text, cut in zip(texts, cuts, strict=True) if len(text) - cut > 1]
    parts = [describe_data(Path(name).resolve()) for name in names]
    description = parts[0] | {"name": " and ".join(part["name"] for part in parts), "parts": parts}
    return kept, held, description | {"sentences": sentences, "fingerprint": fingerprint({"story": t} for t in texts)}


def read_splits(
    recipe: Recipe, sources: dict[str, Any], options: ReadOptions | None, text: Sequence[StrPath] = ()
) -> Splits:
    rows, description = {}, {}
    for name, data in sources.items():
        if parts := several(data):
            rows[name], description[name] = _read_split(parts, options)
    if "train" not in rows and not text:
        raise DataError("There is nothing to train on. Give --train, --text or both.")
    given = kept = rows.get("train", [])
    held = rows.get("validation", [])
    if given and not held and recipe.validation_fraction:
        kept, held = hold_out(given, recipe.validation_fraction, recipe.split_seed)
        if not kept or not held:
            raise DataError("There are too few different stories to hold some out. Use --set validation_fraction=0.")
    texts: list[Any] = []
    if text:
        *texts, description["text"] = _read_texts(text, recipe)
    return Splits(kept, held, rows.get("test", []), given, description, *texts)


def reads_corpus(recipe: Recipe) -> bool:
    return getattr(recipe, "language_model", None) == LSTM


def _contents(place: StrPath | None) -> list[Path]:
    """A file itself, or a model folder's weights."""
    return [] if place is None else sorted(Path(place).glob("*.safetensors")) or [Path(place)]


def input_hashes(recipe: Recipe, start_from: StrPath | None, options: ReadOptions | None) -> dict[str, list[str]]:
    """A file can change and keep its name, so a run is known by its files' contents, under the key that names them.

    What is on the Hub, in a pipe or no longer there has no entry.
    """
    keys = [] if start_from else ["encoder", "vectors", "language_model"]
    places = {key: getattr(recipe, key, None) for key in keys}
    files = {key: _contents(place) for key, place in places.items() if place != LSTM}
    files["start_from"] = _contents(start_from and Path(start_from).expanduser())
    if reads_corpus(recipe):
        with suppress(DataError):  # reported by the training that needs it
            files["corpus"] = input_files(recipe.corpus, options)  # type: ignore[attr-defined]
    hashes = {key: [file_hash(path) for path in paths if path.is_file()] for key, paths in files.items()}
    return {key: found for key, found in hashes.items() if found}


# A ranker that is trained already needs fewer and gentler steps than built it.
_ADAPTING = {"passages": 480, "written_lessons": 0.25, "learning_rate": 2e-4}
# These only say how a new model is built. Its config holds the rest of its architecture.
_BUILDING_KEYS = (
    "encoder",
    "encoder_revision",
    "nli_head",
    "dropout",
    "vectors",
    "vocabulary_size",
    "lowercase",
    "encoder_reads_story",
    "encoder_layout",
)


def _fetch(start_from: StrPath) -> Path:
    with opening_model(start_from):
        return fetch(start_from)


def starting_recipe(start_from: StrPath | None) -> Recipe:
    return load_recipe(DEFAULT_RECIPE) if start_from is None else _saved_recipe(start_from, _fetch(start_from))


def _saved_recipe(start_from: StrPath, folder: Path) -> Recipe:
    """The recipe of a saved model or, if it has none, the paper's for its kind of encoder."""
    if (folder / RECIPE).is_file():
        recipe = load_recipe(folder / RECIPE)
        changes: dict[str, Any] = {"adapter_only": False} if "adapter_only" in keys_of(recipe) else {}
        if getattr(recipe, "layout", None) == "prose":
            changes |= {key: min(most, getattr(recipe, key)) for key, most in _ADAPTING.items()} | {"max_steps": None}
        return load_recipe(recipe, **changes)
    if (folder / CONFIG).is_file() and read_json(folder / CONFIG).get("encoder_type") == "bilstm":
        return load_recipe("bilstm")
    return load_recipe(DEFAULT_RECIPE, encoder=start_from)


def _architecture(recipe: Recipe, start_from: StrPath, folder: Path) -> dict[str, Any]:
    """What the saved model's config says of the recipe's keys. Nothing, if the recipe can't train that model."""
    if (folder / ADAPTER_1).is_file():
        config = read_json(folder / ADAPTER_1)["config"]
    else:
        config = read_json(folder / CONFIG) if (folder / CONFIG).is_file() else {}
    if config.get("encoder_type") != recipe.system:
        return {}
    from .networks import saved_architecture  # it needs torch

    with opening_model(start_from):
        return saved_architecture(config, recipe)


def inherit(recipe: Recipe, start_from: StrPath) -> Recipe:
    """`recipe`, saying how the saved model was built, so that the new folder and its card are true."""
    folder = _fetch(start_from)
    kind = read_manifest(folder, start_from)["kind"]
    if kind == "peft":
        raise RecipeError(
            f"{start_from} is PEFT's. Merge it first: load_model({str(start_from)!r}).save_pretrained(DIR)"
        )
    if getattr(recipe, "adapter_only", False) and kind != "adapter":
        raise RecipeError(f"adapter_only goes with --from only for an adapter, and {start_from} is a whole model.")
    earlier = _saved_recipe(start_from, folder)
    keys = [key for key in _BUILDING_KEYS if key in keys_of(recipe) and earlier.system == recipe.system]
    built = {key: getattr(earlier, key) for key in keys} | _architecture(recipe, start_from, folder)
    kept = {key: value for key, value in built.items() if value != getattr(recipe, key)}
    if kept:
        logger.warning(f"--from keeps how that model was built, in place of the recipe's: {kept}.")
    return replace(recipe, **kept)
