"""A model's files, in a folder or on the Hub: finding them, checking their format version, and saving its code."""

import json
import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

FORMAT_VERSION = 1
MANIFEST, TRAINED_ON, PEFT_CONFIG = "system.json", "trained_on.json", "adapter_config.json"
#: Among the hashes of a model's training stories, it says that there may be more stories, which have no hash.
UNRECORDED = "unrecorded"
_HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "proxies", "revision", "subfolder", "token")


def check_format_version(
    version: Any, what: object, newest: int = FORMAT_VERSION, error: type[ValueError] = ValueError
) -> None:
    if isinstance(version, bool) or not isinstance(version, int | float) or version < 1 or version % 1:
        raise error(f"{what} has no valid format version: found {version!r}.")
    if version > newest:
        raise error(f"{what} has format version {version}, and this release reads up to {newest}. Upgrade hf-diffnet.")


def hub_options(kwargs: Mapping[str, Any]) -> dict[str, Any]:
    return {key: kwargs[key] for key in _HUB_OPTIONS if kwargs.get(key) is not None}


def split_hub_options(kwargs: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    return hub_options(kwargs), {key: value for key, value in kwargs.items() if key not in _HUB_OPTIONS}


def find_file(name: str | os.PathLike[str], file: str, hub: Mapping[str, Any]) -> Path | None:
    """A file of a folder or a Hub repository, or None if it has no such file."""
    path = Path(hub.get("subfolder", ""), file)
    if os.path.isdir(name):
        return Path(name, path) if Path(name, path).is_file() else None
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        return Path(hf_hub_download(str(name), file, **{key: hub[key] for key in hub.keys() - {"proxies"}}))
    except errors.RemoteEntryNotFoundError:
        return None
    except errors.LocalEntryNotFoundError:
        # The Hub is failing or out of reach. The file counts as absent only if the Hub once said so.
        if try_to_load_from_cache(str(name), path.as_posix(), hub.get("cache_dir"), hub.get("revision")) is None:
            raise
        return None


def read_json(name: str | os.PathLike[str], file: str, hub: Mapping[str, Any]) -> Any:
    path = find_file(name, file, hub)
    return None if path is None else json.loads(path.read_text(encoding="utf-8"))


def stored_kind(name: str | os.PathLike[str], subfolder: str = "") -> str | None:
    """The kind of system that hf-diffnet wrote to a local folder, if it wrote one."""
    return (os.path.isdir(name) and read_json(name, MANIFEST, {"subfolder": subfolder}) or {}).get("kind")


def encoder_of(name: str | os.PathLike[str], hub: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The encoder that an adapter's folder names, and the Hub's options that fetch it."""
    saved = read_json(name, PEFT_CONFIG, hub)
    return saved["base_model_name_or_path"], {**hub, "revision": saved["revision"], "subfolder": ""}


def write_trained_on(folder: str | os.PathLike[str], hashes: Iterable[str]) -> None:
    """Record a model's training stories in its folder."""
    Path(folder, TRAINED_ON).write_text(json.dumps(sorted(hashes)), encoding="utf-8")


def save_code(folder: str | os.PathLike[str]) -> None:
    """Copy this file and its siblings, which `trust_remote_code` runs."""
    for file in Path(__file__).parent.glob("*_diffnet.py"):
        shutil.copyfile(file, Path(folder, file.name))
