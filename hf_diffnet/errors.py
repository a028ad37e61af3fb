"""Mistakes that the user can mend. The command line prints their message and exits with status 2."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class DiffNetError(ValueError):
    """The base of every error that this package raises on purpose."""


class DataError(DiffNetError):
    """A data file or split is missing, unreadable or ambiguous."""


class ModelError(DiffNetError):
    """A model can't be found, opened or published."""


class RecipeError(DiffNetError):
    """A recipe, one of its keys or one of its values is unknown."""


class TrainingError(DiffNetError):
    """A run can't start, resume or go on."""


def is_out_of_memory(error: BaseException) -> bool:
    signs = ("out of memory", "can't allocate memory", "cannot allocate memory", "resource_exhausted")
    return isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in signs)


def first_line(error: BaseException) -> str:
    return next((line for line in str(error).splitlines() if line.strip()), type(error).__name__)


def _damaged_file(folder: Path) -> Path | None:
    """The libraries say that a file is cut short, and not which."""
    from safetensors import SafetensorError, safe_open

    for path in sorted(folder.glob("*")):
        try:
            if path.suffix == ".json":
                json.loads(path.read_bytes())
            elif path.suffix == ".safetensors":
                safe_open(path, "numpy")
        except (OSError, ValueError, SafetensorError):
            return path
    return None


@contextmanager
def opening_model(name: str | os.PathLike[str], folder: Path | None = None) -> Iterator[None]:
    """One clear error for whatever goes wrong while a model is fetched, or is opened from its `folder`."""
    # Broad, because transformers, tokenizers, safetensors and the Hub's client share no error class.
    try:
        yield
    except DiffNetError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise ModelError(f"There is too little memory to open {name}. Choose a smaller model.") from error
        if damaged := _damaged_file(folder or Path(name)):
            raise ModelError(
                f"Can't open {name}: {damaged} is damaged or cut short. Download or save it again."
            ) from error
        if folder or os.path.exists(name) or type(error) is ValueError:
            raise ModelError(f"Can't open {name}: {first_line(error)}") from error
        raise ModelError(
            f"{name} is no folder here, and couldn't be downloaded from the Hugging Face Hub. Check the name, the "
            f"network and, for a private model, `hf auth login`. The cause: {first_line(error)}"
        ) from error
