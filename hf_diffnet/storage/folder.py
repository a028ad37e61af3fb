"""A model folder: what it holds, and replacing its contents without ever losing a whole model.

A new model is written to `.staging`, which is renamed `.incoming` once it is whole. Only then do its files take the
place of the old ones. If a kill interrupts that, the next command that opens the folder finishes the move.
"""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from ..errors import DiffNetError, ModelError
from ..files import StrPath, sync, write_json
from ..modeling.files_diffnet import MANIFEST, PEFT_CONFIG, TRAINED_ON, check_format_version
from ..modeling.rows_diffnet import PROCESSOR_FILE

FOLDER_FORMAT = 1
# The kinds that have a later format.
_FORMATS = {"adapter": 2}
BUILTIN = Path(__file__).parents[1] / "builtin"
CONFIG, CARD = "config.json", "README.md"
ADAPTER_1, PEFT_WEIGHTS = "adapter.json", "adapter_model.safetensors"
SENTENCE_CONFIG = "config_sentence_transformers.json"
RECIPE, SCORES = "recipe.yaml", "scores.json"
# Stands in a card where the repository's id will be.
MODEL_ID = "YOUR_NAME/YOUR_MODEL"
STOCK_KINDS = ("causal", "multiple-choice", "cross-encoder", "nli")
# Those that hf-diffnet doesn't write.
OUTSIDE_KINDS = (*STOCK_KINDS, "peft", "sentence-transformers")
PREDICTIONS = "predictions:"
_GENERATORS = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")
_STAGING, _INCOMING, _LOCK = ".staging", ".incoming", ".lock"
_DOWNLOADED = ["*.json", "*.safetensors", "*.txt", "*.model", "*.yaml", "*.jinja", "model.onnx", "model.onnx.data"]


def read_json(path: Path) -> dict[str, Any]:
    """The object in one of a model's JSON files."""
    try:
        value = json.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise ModelError(f"{path} is damaged: {error}") from error
    if not isinstance(value, dict):
        raise ModelError(f"{path} is damaged: it holds no JSON object.")
    return value


def _listed_files(folder: Path) -> list[str]:
    names = read_json(folder / MANIFEST).get("files")
    # These names get deleted and uploaded, so none may point outside the folder.
    if not isinstance(names, list) or any(not isinstance(n, str) or Path(n).name != n or n == ".." for n in names):
        raise ModelError(f"{folder / MANIFEST} is damaged: `files` must list plain file names.")
    return names


def holds_model(folder: Path) -> bool:
    """Whether writing a model to the folder would replace one."""
    return any((folder / name).exists() for name in (MANIFEST, CONFIG, PEFT_CONFIG, "model.safetensors", _INCOMING))


def _move_in(folder: Path) -> None:
    incoming = folder / _INCOMING
    if not incoming.is_dir():
        return
    if (incoming / MANIFEST).exists():
        new = _listed_files(incoming)
        # Without its config, nothing loads the folder while it holds files of two models.
        stale = [CONFIG] if (incoming / CONFIG).exists() or CONFIG not in new else []
        with suppress(OSError, ModelError):
            stale += set(_listed_files(folder)) - set(new)
        for name in [*stale, MANIFEST]:
            (folder / name).unlink(missing_ok=True)
        for file in sorted(incoming.iterdir(), key=lambda file: (file.name == MANIFEST, file.name == CONFIG)):
            os.replace(file, folder / file.name)
    incoming.rmdir()


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Keep other runs out of a folder. The system lifts the lock if this process dies."""
    from filelock import FileLock, Timeout  # it is slow to import, and an answer needs no lock

    if folder.exists() and not folder.is_dir():
        raise DiffNetError(f"{folder} is a file. Name a folder to write to.")
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise DiffNetError(f"Another run is writing to {folder}. Wait for it, or choose another folder.") from None
    try:
        _move_in(folder)
        shutil.rmtree(folder / _STAGING, ignore_errors=True)
        yield
    finally:
        lock.release()


def guard_output(folder: Path, overwrite: bool, source: StrPath | None = None) -> None:
    """Stop before the model `source` would be replaced or, without `overwrite`, any model or file of the user's."""
    if source is not None and folder.is_dir() and Path(source).is_dir() and folder.samefile(source):
        raise ModelError(f"{folder} is the model that this command reads. Write the new one to another folder.")
    if overwrite:
        return
    if holds_model(folder):
        raise DiffNetError(f"{folder} already holds a model. Choose another folder, or replace it with --overwrite.")
    for name in (CARD, RECIPE, SCORES, TRAINED_ON, "words.json", "style.json", "tokenizer.json"):
        if (folder / name).exists():
            raise DiffNetError(
                f"{folder / name} would be replaced. Choose another folder, or allow it with --overwrite."
            )


@contextmanager
def new_model(folder: Path, kind: str) -> Iterator[Path]:
    """Give an empty folder to write a model into, which then replaces the one in `folder`. Hold `claim` meanwhile."""
    staging = folder / _STAGING
    staging.mkdir()
    try:
        yield staging
        names = sorted(file.name for file in staging.iterdir())
        version = _FORMATS.get(kind, FOLDER_FORMAT)
        write_json(staging / MANIFEST, {"format_version": version, "kind": kind, "files": names})
        for name in names:
            shutil.copymode(staging / MANIFEST, staging / name)  # safetensors writes files that only their owner reads
            sync(staging / name)
        staging.rename(folder / _INCOMING)
    except Exception as error:
        # safetensors and tokenizers report a failed write in errors of their own.
        if not isinstance(error, OSError | SafetensorError) and "os error" not in str(error):
            raise
        raise ModelError(f"Couldn't save the model in {folder}: {error}. What the folder held is unchanged.") from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        _move_in(folder)


def predictions_file(model: object) -> Path | None:
    """The FILE of `predictions:FILE`, or None for any other MODEL."""
    is_stored = isinstance(model, str) and model.startswith(PREDICTIONS)
    return Path(str(model).removeprefix(PREDICTIONS)).expanduser() if is_stored else None


def local_folder(model: StrPath) -> Path:
    """Where MODEL is, unless it is on the Hub."""
    if not (isinstance(model, str) and model.startswith("builtin:")):
        return Path(model).expanduser()
    names = sorted(f"builtin:{manifest.parent.name}" for manifest in BUILTIN.glob(f"*/{MANIFEST}"))
    if model not in names:
        raise ModelError(f"There is no {model}. The built-in models are: {', '.join(names)}.")
    return BUILTIN / model.removeprefix("builtin:")


def fetch(model: StrPath, revision: str | None = None, token: str | bool | None = None, **hub: Any) -> Path:
    """A local folder, a built-in model's, or a copy of a Hub repository's weights and settings."""
    folder = local_folder(model)
    if folder.is_dir():
        if revision is not None:
            raise ModelError(f"A revision is for a model on the Hub, and {model} is on this machine.")
        if (folder / _INCOMING).is_dir():
            with claim(folder):
                pass
        return folder
    if folder.exists():
        raise ModelError(f"{model} is a file. Name the model's folder or, for stored answers, {PREDICTIONS}{model}.")
    if not isinstance(model, str) or model.startswith((".", "/", "~")) or model.count("/") > 1 or not model:
        raise ModelError(f"There is no model folder at {model}.")
    from huggingface_hub import snapshot_download

    # Of the subfolders, only sentence-transformers' modules are a part of the model. They are named as `1_Dense` is.
    hub |= {"allow_patterns": _DOWNLOADED, "ignore_patterns": ["[!0-9]*/*", "?[!_]*/*"]}
    return Path(snapshot_download(model, revision=revision, token=token, **hub))


def read_manifest(folder: Path, name: StrPath) -> dict[str, Any]:
    """The folder's `kind` and `files`, once it is known to be whole and of a format that this release reads."""
    if not (folder / MANIFEST).is_file():
        return _without_manifest(folder, name)
    manifest = read_json(folder / MANIFEST)
    newest = _FORMATS.get(str(manifest.get("kind")), FOLDER_FORMAT)
    check_format_version(manifest.get("format_version"), name, newest, ModelError)
    needed = [file for file in _listed_files(folder) if file not in (CARD, RECIPE, SCORES) and not file.endswith(".py")]
    if missing := [file for file in needed if not (folder / file).is_file()]:
        raise ModelError(f"{name} is incomplete: it lacks {', '.join(missing)}.")
    return manifest


def read_adapter(folder: Path) -> dict[str, Any]:
    """The `encoder`, `revision`, `max_length`, `nli_head` and `config` of an adapter of ours, in either format."""
    if (folder / ADAPTER_1).is_file():
        return read_json(folder / ADAPTER_1)
    peft, config = read_json(folder / PEFT_CONFIG), read_json(folder / CONFIG)
    return {
        "encoder": peft["base_model_name_or_path"],
        "revision": peft["revision"],
        "max_length": read_json(folder / PROCESSOR_FILE)["max_length"],
        "nli_head": bool(config["nli_labels"]),
        "config": config,
    }


def stock_kind(config: Mapping[str, Any], name: object) -> str:
    """Which of `STOCK_KINDS` a transformers config describes. Its labels may be left over from an earlier task."""
    architecture = (config.get("architectures") or [""])[0]
    labels = [str(label).lower() for label in (config.get("id2label") or {}).values()]
    if architecture.endswith("ForMultipleChoice"):
        return "multiple-choice"
    if architecture.endswith(_GENERATORS) and not config.get("is_encoder_decoder"):
        return "causal"
    if architecture.endswith("ForSequenceClassification") or not architecture:
        if len(labels) == 1:
            return "cross-encoder"
        if any(label.startswith(("contradict", "entail")) for label in labels):
            return "nli"
    raise ModelError(
        f"{name} holds a {architecture or config.get('model_type', 'different kind of')} model, which scores no "
        "endings. A stock model must be a causal language model, a multiple-choice model, a cross-encoder with one "
        "score, or an NLI model whose labels name contradiction or entailment. "
        f"To train on top of an encoder: hf-diffnet train --encoder {name} ..."
    )


def _needs_sentence_transformers(folder: Path) -> bool:
    """Whether it is a `CrossEncoder` that does more than give a pair of texts to a classifier."""
    own, first = (
        read_json(path) if path.is_file() else {}
        for path in (folder / SENTENCE_CONFIG, folder / "sentence_bert_config.json")
    )
    is_plain = (
        first.get("transformer_task", "sequence-classification") == "sequence-classification"
        and list(first.get("modality_config", ["text"])) == ["text"]
        and first.keys() <= {"transformer_task", "modality_config", "module_output_name"}
        and not (own.get("default_prompt_name") or any(folder.glob("1_*")) or (folder / PEFT_CONFIG).exists())
    )
    return own.get("model_type") == "CrossEncoder" and not is_plain


def _without_manifest(folder: Path, name: StrPath) -> dict[str, Any]:
    """A folder that `save_pretrained` wrote: a Diff-Net's, a stock model's or a PEFT adapter's."""
    if _needs_sentence_transformers(folder):
        return {"kind": "sentence-transformers", "files": []}
    if (folder / PEFT_CONFIG).is_file() and not any(folder.glob("model*.safetensors")):
        return {"kind": "peft", "files": []}
    if not (folder / CONFIG).is_file():
        unfinished = (
            " Its training didn't finish: go on with `train --resume`." if (folder / "checkpoints").is_dir() else ""
        )
        raise ModelError(f"{name} holds no model: it has neither {MANIFEST} nor {CONFIG}.{unfinished}")
    config = read_json(folder / CONFIG)
    if config.get("model_type") == "diffnet":
        own = ("*_diffnet.py", "model*.safetensors*", "tokenizer*.json", "processor_config.json", "words.json")
        return {
            "kind": "diffnet",
            "files": sorted(f.name for p in (*own, CONFIG, CARD, TRAINED_ON) for f in folder.glob(p)),
        }
    return {"kind": stock_kind(config, name), "files": []}


def model_files(model: StrPath) -> list[Path]:
    """The files of a local model, which no output may replace."""
    if stored := predictions_file(model):
        return [stored]
    folder = local_folder(model)
    with suppress(OSError, ModelError):  # loading the model will say what is wrong with it
        if names := read_manifest(folder, model)["files"]:
            return [folder / name for name in (*names, MANIFEST)]
    return list(folder.iterdir()) if folder.is_dir() else []


def read_trained_on(folder: Path) -> frozenset[str]:
    """The hashes of the stories that the folder's model was trained on."""
    path = folder / TRAINED_ON
    return frozenset(json.loads(path.read_text(encoding="utf-8")) if path.is_file() else ())
