"""`load_model`: from a MODEL argument to a system. No other module knows every kind."""

import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Union

from .errors import ModelError, opening_model
from .files import StrPath
from .hub.folder import fetch, read_manifest, read_trained_on
from .systems.base import System
from .systems.ensemble import Ensemble

logger = logging.getLogger(__name__)

UNTRAINED_MODEL = "cross-encoder/nli-deberta-v3-base"

if TYPE_CHECKING:
    from .modeling.modeling_diffnet import DiffNetForStoryCloze

ModelSource = Union[StrPath, System, "DiffNetForStoryCloze"]
Models = ModelSource | Sequence[ModelSource]


def _device(device: str | None) -> str:
    import torch

    return device or ("cuda" if torch.cuda.is_available() else "cpu")


def _open(kind: str, folder: Path, device: str | None) -> System:
    # Imported here, so that each kind loads only the libraries that it needs.
    if kind == "diffnet":
        from .modeling.modeling_diffnet import DiffNetForStoryCloze
        from .systems.diffnet import DiffNetSystem

        return DiffNetSystem(DiffNetForStoryCloze.from_pretrained(folder, dtype="float32").to(_device(device)))
    if kind == "adapter":
        from .hub.adapter import open_adapter
        from .systems.diffnet import DiffNetSystem

        return DiffNetSystem(open_adapter(folder).to(_device(device)))
    if kind == "nli":
        from .systems.diffnet import untrained_system

        return untrained_system(folder, _device(device))
    if kind == "onnx":
        from .systems.onnx_model import ExportedSystem

        return ExportedSystem(folder)
    if kind == "style":
        from .baselines.style import StyleClassifier

        return StyleClassifier.load(folder)
    if kind in ("lm", "pmi", "style-lm"):
        from .baselines.language_models import LanguageModelSystem

        return LanguageModelSystem.load(kind, folder, _device(device))
    raise ModelError(
        f"{folder} holds a system of the kind {kind!r}, which this release doesn't know. Upgrade hf-diffnet."
    )


def _is_diffnet(model: object) -> bool:
    """One that `trust_remote_code` loaded is of another class than the installed one."""
    return getattr(getattr(model, "config", None), "model_type", None) == "diffnet"


def load_model(model: Models | None = None, *, device: str | None = None) -> System:
    """The system of a folder, a Hub repository or a `DiffNetForStoryCloze` in memory.

    Several make an ensemble, and none gives an untrained NLI model.
    No code that came with the model is run, and nothing is unpickled. `device` defaults to a GPU if there is one.
    """
    if isinstance(model, System):
        return model
    if _is_diffnet(model):
        from .systems.diffnet import DiffNetSystem

        network: Any = model
        return DiffNetSystem(network.to(device) if device else network)
    if not isinstance(model, str | os.PathLike | Iterable | None):
        raise ModelError(f"A {type(model).__name__} is no model that hf-diffnet can score with.")
    if model is not None and not isinstance(model, str | os.PathLike):
        members = [load_model(member, device=device) for member in model] or [load_model(device=device)]
        return members[0] if len(members) == 1 else Ensemble(members)
    if model is None:
        logger.warning(
            f"No model was given, so this uses {UNTRAINED_MODEL}, an NLI model untrained on story endings. "
            "It picks the ending that least contradicts the story. `hf-diffnet train` gives a better one."
        )
        model = UNTRAINED_MODEL
    with opening_model(model):
        folder = fetch(model)
        kind = read_manifest(folder, model)["kind"]
        if kind == "nli" and model != UNTRAINED_MODEL:
            logger.warning(f"{model} is an NLI model untrained on story endings: it picks the least contradiction.")
        system = _open(kind, folder, device)
        system.trained_on = read_trained_on(folder)
    return system
