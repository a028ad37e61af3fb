"""The local files that a recipe reads. A file can change and keep its name, so a run is known by their contents."""

import hashlib
from contextlib import suppress
from pathlib import Path

from ..data.sources import ReadOptions, input_files
from ..errors import DataError
from ..files import StrPath
from .recipe import recipe_names
from .settings import LSTM, Recipe


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def reads_corpus(recipe: Recipe) -> bool:
    return getattr(recipe, "language_model", None) == LSTM or bool(getattr(recipe, "corpus_stories", 0))


def _contents(place: StrPath | None) -> list[Path]:
    """A file itself, or a model folder's weights."""
    return [] if place is None else sorted(Path(place).glob("*.safetensors")) or [Path(place)]


def input_hashes(recipe: Recipe, start_from: StrPath | None, options: ReadOptions | None) -> dict[str, list[str]]:
    """By the key that names the files. What is on the Hub, in a pipe or no longer there has no entry."""
    keys = ["teacher"] if start_from else ["teacher", "encoder", "vectors", "language_model"]
    places = {key: getattr(recipe, key, None) for key in keys}
    names = {"teacher": recipe_names(), "language_model": [LSTM]}
    files = {key: _contents(place) for key, place in places.items() if place not in names.get(key, [])}
    files["start_from"] = _contents(start_from and Path(start_from).expanduser())
    if reads_corpus(recipe):
        with suppress(DataError):  # reported by the training that needs it
            files["corpus"] = input_files(recipe.corpus, options)  # type: ignore[attr-defined]
    hashes = {key: [file_hash(path) for path in paths if path.is_file()] for key, paths in files.items()}
    return {key: found for key, found in hashes.items() if found}
