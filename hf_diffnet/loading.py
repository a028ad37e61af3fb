"""`load_model`: from a MODEL argument to a system. No other module knows every kind."""

import logging
import os
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Union

from .errors import ModelError, first_line, opening_model
from .files import StrPath
from .hub.folder import fetch, read_manifest, read_trained_on
from .systems.base import System
from .systems.ensemble import Ensemble

logger = logging.getLogger(__name__)

UNTRAINED_MODEL = "cross-encoder/nli-deberta-v3-base"

if TYPE_CHECKING:
    import torch

    from .modeling.modeling_diffnet import DiffNetForStoryCloze

ModelSource = Union[StrPath, System, "DiffNetForStoryCloze"]
Models = ModelSource | Sequence[ModelSource]


def _place(device: str | None, dtype: Any) -> dict[str, Any]:
    """The arguments of a network's `to`. The device defaults to the accelerator that torch finds."""
    import torch

    from .modeling.tensors_diffnet import as_dtype

    chosen = device or torch.accelerator.current_accelerator(check_available=True) or "cpu"
    try:
        torch.empty(0, device=chosen)
    except (AssertionError, ImportError, RuntimeError) as error:
        raise ModelError(f"The device {device!r} can't be used here: {first_line(error)}") from error
    return {"device": chosen, "dtype": dtype and as_dtype(dtype)}


def _open(kind: str, folder: Path, device: str | None, dtype: Any, token: str | bool | None) -> System:
    # Imported here, so that each kind loads only the libraries that it needs.
    if kind == "diffnet":
        from .modeling.modeling_diffnet import DiffNetForStoryCloze
        from .systems.diffnet import DiffNetSystem

        return DiffNetSystem(DiffNetForStoryCloze.from_pretrained(folder, dtype="float32").to(**_place(device, dtype)))
    if kind == "adapter":
        from .hub.adapter import open_adapter
        from .systems.diffnet import DiffNetSystem

        return DiffNetSystem(open_adapter(folder, token=token).to(**_place(device, dtype)))
    if kind == "nli":
        from .systems.diffnet import untrained_system

        return untrained_system(folder, **_place(device, dtype))
    if kind in ("onnx", "style") and dtype:
        raise ModelError(f"{folder} holds a system of the kind {kind!r}, whose dtype can't be chosen.")
    if kind == "onnx":
        from .systems.onnx_model import ExportedSystem

        return ExportedSystem(folder)
    if kind == "style":
        from .baselines.style import StyleClassifier

        return StyleClassifier.load(folder)
    if kind in ("lm", "pmi", "style-lm"):
        from .baselines.language_models import LanguageModelSystem

        return LanguageModelSystem.load(kind, folder, **_place(device, dtype))
    raise ModelError(
        f"{folder} holds a system of the kind {kind!r}, which this release doesn't know. Upgrade hf-diffnet."
    )


def _is_diffnet(model: object) -> bool:
    """One that `trust_remote_code` loaded is of another class than the installed one."""
    return getattr(getattr(model, "config", None), "model_type", None) == "diffnet"


def load_model(
    model: Models | None = None,
    *,
    device: str | None = None,
    revision: str | None = None,
    token: str | bool | None = None,
    dtype: "torch.dtype | str | None" = None,
) -> System:
    """The system of a folder, a Hub repository or a `DiffNetForStoryCloze` in memory.

    Several make an ensemble, and none gives an untrained NLI model.
    No code that came with the model is run, and nothing is unpickled.
    `device` defaults to the accelerator that torch finds, and `dtype` to float32. A model in memory stays as it is
    unless one is given. `revision` and `token` are for a model on the Hub.
    """
    if isinstance(model, System):
        return model
    if _is_diffnet(model):
        from .systems.diffnet import DiffNetSystem

        network: Any = model
        return DiffNetSystem(network.to(**_place(device or network.device, dtype)) if device or dtype else network)
    if not isinstance(model, str | os.PathLike | Iterable | None):
        raise ModelError(f"A {type(model).__name__} is no model that hf-diffnet can score with.")
    if model is not None and not isinstance(model, str | os.PathLike):
        load = partial(load_model, device=device, revision=revision, token=token, dtype=dtype)
        members = [load(member) for member in model] or [load()]
        return members[0] if len(members) == 1 else Ensemble(members)
    if model is None:
        logger.warning(
            f"No model was given, so this uses {UNTRAINED_MODEL}, an NLI model untrained on story endings. "
            "It picks the ending that least contradicts the story. `hf-diffnet train` gives a better one."
        )
        model = UNTRAINED_MODEL
    with opening_model(model):
        folder = fetch(model, revision, token)
    with opening_model(model, folder):
        kind = read_manifest(folder, model)["kind"]
        if kind == "nli" and model != UNTRAINED_MODEL:
            logger.warning(f"{model} is an NLI model untrained on story endings: it picks the least contradiction.")
        system = _open(kind, folder, device, dtype, token)
        system.trained_on = read_trained_on(folder)
    return system
