"""`load_model`: from a MODEL argument to a system. No other module knows every kind."""

import logging
import os
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Union

from .data.predictions import PredictionsFile
from .errors import ModelError, first_line, opening_model
from .files import StrPath
from .storage.folder import STOCK_KINDS, fetch, predictions_file, read_manifest, read_trained_on, stock_kind
from .systems.base import System
from .systems.ensemble import Ensemble
from .systems.outside import FunctionSystem, Scorer, StoredPredictions

logger = logging.getLogger(__name__)

DEFAULT_MODEL = "builtin:ranker"
SCORINGS = ("sum", "per-char", "per-token", "pmi")
DIFFNET_KINDS = ("diffnet", "adapter")

if TYPE_CHECKING:
    import torch

    from .modeling.modeling_diffnet import DiffNetForStoryCloze
    from .systems.diffnet import DiffNetSystem

ModelSource = Union[StrPath, System, "DiffNetForStoryCloze", Scorer]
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


def _open_diffnet(kind: str, folder: Path, place: dict[str, Any], token: str | bool | None) -> "DiffNetSystem":
    from .modeling.modeling_diffnet import DiffNetForStoryCloze
    from .storage.adapter import open_adapter
    from .systems.diffnet import DiffNetSystem

    if kind == "adapter":
        model = open_adapter(folder, token=token)
    else:
        model = DiffNetForStoryCloze.from_pretrained(folder, dtype="float32")
    model.encoder.to(**place)  # the head stays in float32, in which close scores don't round to a tie
    return DiffNetSystem(model.to(place["device"]))


def _open_int8(name: object, kind: str, folder: Path, token: str | bool | None) -> System:
    from .systems.int8 import CachedExport

    cached = CachedExport(folder)
    return cached.open() or cached.make(lambda: _open_diffnet(kind, folder, _place("cpu", None), token), name)


def _open(kind: str, folder: Path, device: str | None, dtype: Any, token: str | bool | None) -> System:
    # Imported here, so that each kind loads only the libraries that it needs.
    if kind in DIFFNET_KINDS:
        return _open_diffnet(kind, folder, _place(device, dtype), token)
    if kind in ("onnx", "style") and dtype:
        raise ModelError(f"{folder} holds a system of the kind {kind!r}, whose dtype can't be chosen.")
    if kind == "onnx":
        from .systems.exported import ExportedSystem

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


def _stock_system(kind: str, model: Any, tokenizer: Any, scoring: str) -> System:
    from transformers import AutoTokenizer

    from .systems.causal import CausalSystem
    from .systems.stock import PairClassifier

    if tokenizer is None:
        if not model.name_or_path:
            raise ModelError("The model came from no folder, so its tokenizer is unknown. Give load_model a tokenizer.")
        tokenizer = AutoTokenizer.from_pretrained(model.name_or_path, trust_remote_code=False)
    if len(tokenizer) <= len(set(tokenizer.all_special_ids)):
        raise ModelError(f"{model.name_or_path} holds no tokenizer files.")
    return CausalSystem(model, tokenizer, scoring) if kind == "causal" else PairClassifier(kind, model, tokenizer)


def _open_stock(kind: str, folder: Path, place: dict[str, Any], tokenizer: Any, scoring: str) -> System:
    import transformers

    from .modeling.pretrained_diffnet import NLI_CLASSIFIERS, contradiction_class, load_weights, refuse_missing
    from .systems.diffnet import untrained_system

    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if kind == "nli" and config.model_type in NLI_CLASSIFIERS and contradiction_class(config) is not None:
        return untrained_system(folder, **place)  # as a Diff-Net it is faster, and can be exported
    task = {"causal": "CausalLM", "multiple-choice": "MultipleChoice"}.get(kind, "SequenceClassification")
    auto = getattr(transformers, f"AutoModelFor{task}")
    model, missing = load_weights(auto, folder, dtype=place["dtype"] or "float32", trust_remote_code=False)
    refuse_missing(folder, missing)
    return _stock_system(kind, model.to(place["device"]), tokenizer, scoring)


def _in_memory(network: Any, device: str | None, dtype: Any, tokenizer: Any, scoring: str) -> System:
    from .systems.diffnet import DiffNetSystem

    if device or dtype:
        network = network.to(**_place(device or network.device, dtype))
    if network.config.model_type == "diffnet":  # one that `trust_remote_code` loaded isn't of the installed class
        return DiffNetSystem(network)
    name = type(network.get_base_model() if hasattr(network, "peft_config") else network).__name__
    kind = stock_kind(network.config.to_dict() | {"architectures": [name]}, network.name_or_path or name)
    with opening_model(network.name_or_path or name):
        return _stock_system(kind, network, tokenizer, scoring)


def locate(model: StrPath, revision: str | None = None, token: str | bool | None = None) -> tuple[Path, str]:
    """A model's folder and its kind, without opening its weights."""
    with opening_model(model):
        folder = fetch(model, revision, token)
    with opening_model(model, folder):
        return folder, read_manifest(folder, model)["kind"]


def load_model(
    model: Models | None = None,
    *,
    device: str | None = None,
    revision: str | None = None,
    token: str | bool | None = None,
    dtype: "torch.dtype | str | None" = None,
    scoring: str = "sum",
    tokenizer: Any = None,
    prediction_column: str | Sequence[str] | None = None,
    id_column: str | None = None,
) -> System:
    """Open a model, to rank or score with it. No code that came with it is run, and nothing is unpickled.

    Args:
        model: A folder, a Hub repository, `predictions:FILE`, a transformers model in memory, or a function from a
            story and its endings to their logits. A list makes an ensemble. The default is `builtin:ranker`.
        device: The default is the accelerator that torch finds. A model in memory stays where it is.
        revision: The branch, tag or commit of a model on the Hub.
        token: The token for a private model on the Hub.
        dtype: The default is float32. `"int8"` scores a saved Diff-Net with a cached ONNX export.
        scoring: `sum`, `per-char`, `per-token` or `pmi`, for a causal language model or a harness log.
        tokenizer: Replaces a stock model's own.
        prediction_column: The column of answers or scores in a predictions file.
        id_column: The column of ids in a predictions file.

    Example:
        >>> load_model().rank("Noor's kite was stuck. She climbed up.", ["Click here.", "She freed it."])[0]["ending"]
        'She freed it.'
    """
    if scoring not in SCORINGS:
        raise ModelError(f"The scoring is one of {', '.join(SCORINGS)}, not {scoring!r}.")
    model = DEFAULT_MODEL if model is None else model
    if isinstance(model, System):
        return model
    if hasattr(getattr(model, "config", None), "model_type"):
        return _in_memory(model, device, dtype, tokenizer, scoring)
    if callable(model) and not hasattr(model, "parameters"):
        return FunctionSystem(model)
    if not isinstance(model, str | os.PathLike):
        if not isinstance(model, Iterable) or callable(model):
            raise ModelError(f"A {type(model).__name__} is no model that hf-diffnet can score with.")
        load = partial(
            load_model, device=device, revision=revision, token=token, dtype=dtype, scoring=scoring, tokenizer=tokenizer
        )
        load = partial(load, prediction_column=prediction_column, id_column=id_column)
        members = [load(member) for member in model] or [load()]
        return members[0] if len(members) == 1 else Ensemble(members)
    if stored := predictions_file(model):
        return StoredPredictions(PredictionsFile(stored, scoring, prediction_column, id_column), scoring)
    folder, kind = locate(model, revision, token)
    if kind == "nli":
        logger.warning(f"{model} is an NLI model untrained on story endings: it picks the least contradiction.")
    if (int8 := dtype == "int8") and kind not in DIFFNET_KINDS:
        raise ModelError(f"int8 is for a Diff-Net that isn't exported yet, and {model} is of the kind {kind!r}.")
    if int8 and device not in (None, "cpu"):
        raise ModelError(f"int8 runs on the CPU, not on {device}.")
    with opening_model(model, folder):
        if kind in STOCK_KINDS:
            return _open_stock(kind, folder, _place(device, dtype), tokenizer, scoring)
        system = _open_int8(model, kind, folder, token) if int8 else _open(kind, folder, device, dtype, token)
        system.trained_on = read_trained_on(folder)
    return system
