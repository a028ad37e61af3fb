"""A model's files, in a folder or on the Hub: reading them, writing its code beside them, and publishing them."""

import json
import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, hf_hub_download
from huggingface_hub.errors import EntryNotFoundError

# Left in a repository, these would describe the model that a push replaces.
_DESCRIPTIONS = {"config.json", "system.json", "scores.json", "recipe.yaml"}
_HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "proxies", "revision", "subfolder", "token")
_CARD = """---
library_name: transformers
tags: [diffnet, story-cloze, multiple-choice]
---

# Diff-Net

Picks the right ending of a story from two or more. Its training data and its accuracy are not recorded here.

```python
from transformers import pipeline

pick = pipeline("story-cloze", model="REPOSITORY", trust_remote_code=True)
print(pick({"story": "It rained all night.", "endings": ["The road was wet.", "The road was dry."]}))
```
"""


def hub_options(kwargs: Mapping[str, Any]) -> dict[str, Any]:
    return {key: kwargs[key] for key in _HUB_OPTIONS if kwargs.get(key) is not None}


def split_hub_options(kwargs: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    return hub_options(kwargs), {key: value for key, value in kwargs.items() if key not in _HUB_OPTIONS}


def find_file(name: str | os.PathLike[str], file: str, hub: Mapping[str, Any]) -> Path | None:
    """A file of a folder or a Hub repository, or None if it has no such file."""
    if os.path.isdir(name):
        return path if (path := Path(name, hub.get("subfolder", ""), file)).is_file() else None
    try:
        return Path(hf_hub_download(str(name), file, **{key: hub[key] for key in hub.keys() - {"proxies"}}))
    except EntryNotFoundError:
        return None


def read_json(name: str | os.PathLike[str], file: str, hub: Mapping[str, Any]) -> Any:
    path = find_file(name, file, hub)
    return None if path is None else json.loads(path.read_text(encoding="utf-8"))


def save_code(folder: str | os.PathLike[str]) -> None:
    """Copy this file and its siblings, which `trust_remote_code` runs."""
    for file in Path(__file__).parent.glob("*_diffnet.py"):
        shutil.copyfile(file, Path(folder, file.name))


def open_repository(api: Any, repo_id: str, private: bool | None, token: Any = None) -> tuple[str, set[str]]:
    """Create a repository unless it exists. Gives its full id and its files."""
    full_id = api.create_repo(repo_id, private=private or None, exist_ok=True, token=token).repo_id
    info = api.model_info(full_id, token=token)
    # Creating leaves an existing repository as it is, which would publish what was meant to be private.
    if private and info.private is False:
        raise ValueError(
            f"{full_id} exists and is public, so nothing was uploaded. Make it private, or choose another."
        )
    return full_id, {file.rfilename for file in info.siblings or []}


def publish(
    repo_id: str,
    contents: Callable[[str, set[str]], Mapping[str, Path | bytes]],
    private: bool | None,
    token: Any = None,
    **options: Any,
) -> Any:
    """Make one commit of the files that `contents` gives for the repository's full id and its present files."""
    api = HfApi(token=token)
    repo_id, present = open_repository(api, repo_id, private, token)
    files = contents(repo_id, present)
    added = [CommitOperationAdd(name, source) for name, source in files.items()]
    stale = [CommitOperationDelete(name) for name in sorted((_DESCRIPTIONS & present) - files.keys())]
    options = {"commit_message": "Upload a model trained with hf-diffnet"} | {k: v for k, v in options.items() if v}
    return api.create_commit(repo_id, [*added, *stale], **options)


def push_model(model: Any, repo_id: str, private: bool | None, token: Any, max_shard_size: Any, **options: Any) -> Any:
    if model.processor is None:
        raise ValueError("The model has no processor, and couldn't predict once published. Set model.processor.")

    def contents(full_id: str, present: set[str]) -> dict[str, Path | bytes]:
        files: dict[str, Path | bytes] = {file.name: file for file in Path(folder).iterdir()}
        if "README.md" not in present or "scores.json" in present:  # a card that someone wrote stays
            files["README.md"] = _CARD.replace("REPOSITORY", full_id).encode()
        return files

    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder, max_shard_size=max_shard_size)
        try:
            return publish(repo_id, contents, private, token, **options)
        except Exception as error:
            error.add_note("The model in memory is unchanged. Call push_to_hub again, or keep it with save_pretrained.")
            raise
