"""Keeps a frozen model's outputs between runs, so that ten seeds compute them once."""

import hashlib
import json
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file
from torch import Tensor
from tqdm.auto import tqdm

from ..files import atomic_path, cache_folder
from ..systems.base import System
from ..systems.batches import Cache

# Rows in one file: what a kill can cost.
PIECE_ROWS = 256


def checksum(tensors: Iterable[Tensor]) -> str:
    total = 0
    for tensor in tensors:
        total = zlib.crc32(tensor.detach().cpu().contiguous().numpy().data, total) if tensor.numel() else total
    return f"{total:08x}"


def cached(weights: str) -> Cache:
    """A cache for the model whose weights have this checksum. Its keys are the inputs, so none goes stale."""
    folder = cache_folder() / "features"

    def look_up(compute: Callable[[Sequence[Any]], list[np.ndarray]], inputs: Sequence[Any]) -> list[np.ndarray]:
        outputs: list[np.ndarray] = []
        for start in tqdm(range(0, len(inputs), PIECE_ROWS), desc="Features", leave=False, delay=2):
            piece = inputs[start : start + PIECE_ROWS]
            path = folder / f"{hashlib.sha256(json.dumps([weights, piece]).encode()).hexdigest()}.safetensors"
            try:
                found = load_file(path)
            except (OSError, SafetensorError):
                found = {str(index): np.ascontiguousarray(values) for index, values in enumerate(compute(piece))}
                with suppress(OSError, SafetensorError), atomic_path(path) as partial:  # a cache is never worth a run
                    save_file(found, partial)
            outputs += [found[str(index)] for index in range(len(piece))]
        return outputs

    return look_up


def keep_features(system: System) -> None:
    """From now on, the outputs of the system's frozen BERT or language model, if it has one, go through the cache."""
    if (frozen := system.frozen_model()) is not None:
        system.cache = cached(checksum(frozen.parameters()))
