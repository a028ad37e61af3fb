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
from .modeling.files_diffnet import PEFT_CONFIG, UNRECORDED
from .storage.folder import (
    OUTSIDE_KINDS,
    PEFT_WEIGHTS,
    SENTENCE_CONFIG,
    STOCK_KINDS,
    fetch,
    predictions_file,
    read_json,
    read_manifest,
    read_trained_on,
    stock_kind,
)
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
# The options of the Hub's client, other than the revision.
Hub = dict[str, Any]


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


def _network(kind: str, folder: Path, hub: Hub, dtype: Any = None) -> Any:
    """The transformers model in a folder. `dtype` is for a stock one."""
    import transformers

    from .modeling.modeling_diffnet import DiffNetForStoryCloze
    from .modeling.pretrained_diffnet import load_weights, refuse_missing
    from .storage.adapter import open_adapter

    if kind == "peft":
        return _with_peft(folder, hub, dtype)
    if kind == "adapter":
        return open_adapter(folder, **hub)
    if kind == "diffnet":
        return DiffNetForStoryCloze.from_pretrained(folder, dtype="float32")
    task = {"causal": "CausalLM", "multiple-choice": "MultipleChoice"}.get(kind, "SequenceClassification")
    auto = getattr(transformers, f"AutoModelFor{task}")
    model, missing = load_weights(auto, folder, dtype=dtype or "float32", trust_remote_code=False)
    refuse_missing(folder, missing)
    if (folder / SENTENCE_CONFIG).is_file() and (name := read_json(folder / SENTENCE_CONFIG).get("activation_fn")):
        model.config.sentence_transformers = {"activation_fn": name}  # where that library looks next
    return model


def _with_peft(folder: Path, hub: Hub, dtype: Any) -> Any:
    """A PEFT adapter on its base, which must score endings by itself. A Diff-Net takes the adapter into its weights."""
    from peft import PeftModel

    saved = read_json(folder / PEFT_CONFIG)
    if not (folder / PEFT_WEIGHTS).is_file():
        raise ModelError(f"{folder} lacks {PEFT_WEIGHTS}. An adapter_model.bin is a pickle, which is never opened.")
    advice = "Open it with PEFT, and give load_model that model, or save it after merge_and_unload()."
    if not (name := saved.get("base_model_name_or_path")):
        raise ModelError(f"{folder} names no base model, since that came from no folder. {advice}")
    base, kind = locate(name, saved.get("revision"), **hub)
    task = "CAUSAL_LM" if kind == "causal" else "SEQ_CLS"
    if kind not in (*DIFFNET_KINDS, *STOCK_KINDS) or saved.get("task_type") not in (task, "FEATURE_EXTRACTION", None):
        raise ModelError(f"{folder} adapts {name}, of the kind {kind!r}, for {saved.get('task_type')}. {advice}")
    network = _network(kind, base, hub, dtype)
    model = PeftModel.from_pretrained(network, str(folder), torch_device="cpu", strict_adapter_check="error")
    if kind not in DIFFNET_KINDS:
        return model
    model = model.merge_and_unload()
    model.trained_on, model.name_or_path = model.trained_on | {UNRECORDED}, str(folder)
    return model


def _cross_encoder(folder: Path, place: dict[str, Any]) -> Any:
    from .modeling.pretrained_diffnet import SAFE_LOADING

    try:
        from sentence_transformers import CrossEncoder
    except ImportError as error:
        raise ModelError(f"{folder} has its own prompt or layers. Run pip install sentence-transformers.") from error
    for pickle in folder.rglob("*_model*.bin"):
        if not any(pickle.parent.glob("*.safetensors")):
            raise ModelError(f"{pickle} is a pickle, which is never opened. Save the model again, as safetensors.")
    options = SAFE_LOADING | {"dtype": place["dtype"] or "float32"}
    return CrossEncoder(str(folder), device=str(place["device"]), model_kwargs=options)


def _placed(model: Any, place: dict[str, Any]) -> "DiffNetSystem":
    from .systems.diffnet import DiffNetSystem

    model.encoder.to(**place)  # the head stays in float32, in which close scores don't round to a tie
    return DiffNetSystem(model.to(place["device"]))


def _open_int8(name: object, kind: str, folder: Path, hub: Hub) -> System:
    from .systems.int8 import CachedExport

    cached = CachedExport(folder)
    return cached.open() or cached.make(lambda: _placed(_network(kind, folder, hub), _place("cpu", None)), name)


def _open(kind: str, folder: Path, device: str | None, dtype: Any, hub: Hub) -> System:
    # Imported here, so that each kind loads only the libraries that it needs.
    if kind in DIFFNET_KINDS:
        place = _place(device, dtype)
        return _placed(_network(kind, folder, hub), place)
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


def _system(network: Any, tokenizer: Any, scoring: str, hub: Hub) -> System:
    """For a transformers model, a PEFT model or a `CrossEncoder`."""
    from transformers import AutoTokenizer

    from .systems.causal import CausalSystem
    from .systems.diffnet import DiffNetSystem
    from .systems.stock import CrossEncoderSystem, PairClassifier

    if _is_cross_encoder(network):
        kind = "cross-encoder" if network.num_labels == 1 else stock_kind(network.config.to_dict(), "The CrossEncoder")
        return CrossEncoderSystem(kind, network)
    if network.config.model_type == "diffnet":  # one that `trust_remote_code` loaded isn't of the installed class
        return DiffNetSystem(network)
    name = type(network.get_base_model() if hasattr(network, "get_base_model") else network).__name__
    kind = stock_kind(network.config.to_dict() | {"architectures": [name]}, network.name_or_path or name)
    with opening_model(network.name_or_path or name):
        if tokenizer is None:
            if not network.name_or_path:
                raise ModelError("The model came from no folder, so its tokenizer is unknown. Give load_model one.")
            tokenizer = AutoTokenizer.from_pretrained(network.name_or_path, trust_remote_code=False, **hub)
        if len(tokenizer) <= len(set(tokenizer.all_special_ids)):
            raise ModelError(f"{network.name_or_path} holds no tokenizer files.")
        if kind == "causal":
            return CausalSystem(network, tokenizer, scoring)
        return PairClassifier(kind, network, tokenizer)


def _is_cross_encoder(model: Any) -> bool:
    return hasattr(model, "activation_fn") and hasattr(model, "predict")


def _open_stock(kind: str, folder: Path, place: dict[str, Any], tokenizer: Any, scoring: str, hub: Hub) -> System:
    from transformers import AutoConfig, AutoTokenizer

    from .modeling.pretrained_diffnet import NLI_CLASSIFIERS, contradiction_class
    from .systems.diffnet import untrained_system

    if kind == "sentence-transformers":
        return _system(_cross_encoder(folder, place), None, scoring, hub)
    if kind == "nli":
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        if config.model_type in NLI_CLASSIFIERS and contradiction_class(config) is not None:
            return untrained_system(folder, **place)  # as a Diff-Net it is faster, and can be exported
    network = _network(kind, folder, hub, place["dtype"])
    if network.config.model_type == "diffnet":
        return _placed(network, place)
    if tokenizer is None and (folder / "tokenizer_config.json").is_file():  # an adapter's own goes before its base's
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    return _system(network.to(place["device"]), tokenizer, scoring, hub)


def locate(
    model: StrPath, revision: str | None = None, token: str | bool | None = None, **hub: Any
) -> tuple[Path, str]:
    """A model's folder and its kind, without opening its weights."""
    with opening_model(model):
        folder = fetch(model, revision, token, **hub)
    with opening_model(model, folder):
        return folder, read_manifest(folder, model)["kind"]


def load_model(
    model: Models | None = None,
    *,
    device: str | None = None,
    revision: str | None = None,
    token: str | bool | None = None,
    local_files_only: bool = False,
    cache_dir: StrPath | None = None,
    dtype: "torch.dtype | str | None" = None,
    scoring: str = "sum",
    tokenizer: Any = None,
    prediction_column: str | Sequence[str] | None = None,
    id_column: str | None = None,
) -> System:
    """Open a model, to rank or score with it. No code that came with it is run, and nothing is unpickled.

    Args:
        model: A folder, a Hub repository, `predictions:FILE`, a transformers model or `CrossEncoder` in memory, or a
            function from a story and its endings to their logits. A list makes an ensemble. The default is
            `builtin:ranker`.
        device: The default is the accelerator that torch finds. A model in memory stays where it is.
        revision: The branch, tag or commit of a model on the Hub.
        token: The token for a private model on the Hub.
        local_files_only: Use only what is downloaded already.
        cache_dir: Where downloads are kept.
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
    hub: Hub = {"token": token, "local_files_only": local_files_only, "cache_dir": cache_dir}
    if hasattr(model, "config") and hasattr(model, "name_or_path") or _is_cross_encoder(model):
        network: Any = model
        if device or dtype:
            network = network.to(**_place(device or network.device, dtype))
        return _system(network, tokenizer, scoring, hub)
    if callable(model) and not hasattr(model, "parameters"):
        return FunctionSystem(model)
    if not isinstance(model, str | os.PathLike):
        if not isinstance(model, Iterable) or callable(model):
            raise ModelError(f"A {type(model).__name__} is no model that hf-diffnet can score with.")
        load = partial(load_model, device=device, revision=revision, dtype=dtype, scoring=scoring, tokenizer=tokenizer)
        load = partial(load, prediction_column=prediction_column, id_column=id_column, **hub)
        members = [load(member) for member in model] or [load()]
        return members[0] if len(members) == 1 else Ensemble(members)
    if stored := predictions_file(model):
        return StoredPredictions(PredictionsFile(stored, scoring, prediction_column, id_column), scoring)
    folder, kind = locate(model, revision, **hub)
    if kind == "nli":
        logger.warning(f"{model} is an NLI model untrained on story endings: it picks the least contradiction.")
    if (int8 := dtype == "int8") and kind not in DIFFNET_KINDS:
        raise ModelError(f"int8 is for a Diff-Net that isn't exported yet, and {model} is of the kind {kind!r}.")
    if int8 and device not in (None, "cpu"):
        raise ModelError(f"int8 runs on the CPU, not on {device}.")
    with opening_model(model, folder):
        if kind in OUTSIDE_KINDS:
            return _open_stock(kind, folder, _place(device, dtype), tokenizer, scoring, hub)
        system = _open_int8(model, kind, folder, hub) if int8 else _open(kind, folder, device, dtype, hub)
        system.trained_on = read_trained_on(folder)
    return system
