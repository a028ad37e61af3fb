"""One clear error for whatever goes wrong while a model is fetched and opened."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import DiffNetError, ModelError
from ..files import StrPath


def is_out_of_memory(error: BaseException) -> bool:
    signs = ("out of memory", "can't allocate memory", "cannot allocate memory", "resource_exhausted")
    return isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in signs)


def first_line(error: BaseException) -> str:
    return next((line for line in str(error).splitlines() if line.strip()), type(error).__name__)


@contextmanager
def opening(name: StrPath) -> Iterator[None]:
    # Broad, because transformers, tokenizers, safetensors and the Hub's client share no error class.
    try:
        yield
    except DiffNetError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise ModelError(f"There is too little memory to open {name}. Choose a smaller model.") from error
        if os.path.exists(name) or type(error) is ValueError:
            raise ModelError(f"Can't open {name}: {first_line(error)}") from error
        raise ModelError(
            f"{name} is no folder here, and couldn't be downloaded from the Hugging Face Hub. Check the name, the "
            f"network and, for a private model, `hf auth login`. The cause: {first_line(error)}"
        ) from error
