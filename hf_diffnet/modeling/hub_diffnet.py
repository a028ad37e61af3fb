"""Publishing a model in one commit, so that its repository describes that model alone and loses nothing unasked."""

import hashlib
import inspect
import posixpath
import re
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from huggingface_hub import CardData, CommitOperationAdd, CommitOperationDelete, HfApi, RepoCard
from huggingface_hub.errors import HfHubHTTPError, RevisionNotFoundError
from huggingface_hub.utils import filter_repo_objects

T = TypeVar("T")

# Stands in a card where the repository's id will be.
MODEL_ID = "YOUR_NAME/YOUR_MODEL"
CARD, SCORES = "README.md", "scores.json"
RETRY_SECONDS = (1, 4, 15)
_PASSING_FAULTS = (429, 502, 503, 504)
_SHARDS = "model*.safetensors*"
_WEIGHTS = (_SHARDS, "model.onnx", "style.safetensors", "language_model.safetensors", "pytorch_model*.bin*")
_SETTINGS = (
    "*_diffnet.py", "config.json", "system.json", "scores.json", "recipe.yaml", "trained_on.json",
    "processor_config.json", "words.json", "tokenizer.json", "tokenizer_config.json", "generation_config.json",
    "fit.json", "style.json", "language_model.json",
)  # fmt: skip
# The metadata that is true of one model only. A card's other keys, such as its licence, are the user's.
_OWN_KEYS = ("model-index", "base_model", "library_name", "metrics")
_OWN_TAGS = ("diffnet", "onnx")
_PLAIN_CARD = f"""---
library_name: transformers
tags: [diffnet, story-cloze, multiple-choice]
---

# Diff-Net

Picks the right ending of a story from two or more. Its training data and its accuracy are not recorded here.

```python
from transformers import pipeline

pick = pipeline("story-cloze", model="{MODEL_ID}", trust_remote_code=True)
print(pick({{"story": "It rained all night.", "endings": ["The road was wet.", "The road was dry."]}}))
```
"""
_STAMP = "\n\n<!-- Pushed by hf-diffnet. A later push replaces this text, unless it was edited here: "


def _stamped(text: str) -> str:
    """A card's text, ending in its own hash. A later push can then tell whether someone has edited it."""
    text = re.sub(re.escape(_STAMP) + r"\w+ -->", "", text).strip()
    return f"{text}{_STAMP}{hashlib.sha256(text.encode()).hexdigest()[:12]} -->"


def _patiently(call: Callable[[], T]) -> T:
    for seconds in RETRY_SECONDS:
        try:
            return call()
        except HfHubHTTPError as error:
            if error.response.status_code not in _PASSING_FAULTS:
                raise
        time.sleep(seconds)
    return call()


def open_repository(
    api: HfApi, repo_id: str, private: bool | None, revision: str | None = None
) -> tuple[str, set[str]]:
    """Create a repository and a branch, unless they exist. Gives the full id, and the branch's files."""
    full_id = _patiently(lambda: api.create_repo(repo_id, private=private or None, exist_ok=True)).repo_id
    info = _patiently(lambda: api.model_info(full_id))
    # Creating leaves an existing repository as it is, which would publish what was meant to be private.
    if private and info.private is False:
        raise ValueError(
            f"{full_id} exists and is public, so nothing was uploaded. Make it private, or choose another."
        )
    if revision is not None:
        try:
            info = _patiently(lambda: api.model_info(full_id, revision=revision))
        except RevisionNotFoundError:
            _patiently(lambda: api.create_branch(full_id, branch=revision, exist_ok=True))
    return full_id, {file.rfilename for file in info.siblings or []}


def _matching(names: Iterable[str], patterns: Sequence[str]) -> set[str]:
    return {name for name in names if "/" not in name and any(fnmatch(name, pattern) for pattern in patterns)}


def _stale_files(present: set[str], new: set[str], overwrite: bool) -> set[str]:
    """The earlier model's files that the new one doesn't replace."""
    weights = _matching(present - new, _WEIGHTS)
    lost = weights - _matching(weights, [_SHARDS] if _matching(new, [_SHARDS]) else [])
    if lost and not overwrite:
        raise ValueError(
            f"It holds another kind of model, whose {min(lost)} would be deleted, so nothing was uploaded. "
            "Choose another repository, or allow that with --overwrite (overwrite=True in Python)."
        )
    return weights | _matching(present - new, _SETTINGS if _matching(present, _WEIGHTS) else [])


def _merged_card(new: RepoCard, old: RepoCard, keep_old: bool, tags: Sequence[str]) -> bytes:
    ours, theirs = new.data.to_dict(), old.data.to_dict()
    if keep_old:
        data, text = theirs, old.text
    else:
        data, text = {key: value for key, value in theirs.items() if key not in _OWN_KEYS} | ours, new.text
        tags = [*(tag for tag in theirs.get("tags", ()) if tag not in _OWN_TAGS), *tags]
    data |= {"tags": list(dict.fromkeys([*data.get("tags", ()), *tags]))} if tags else {}
    return f"---\n{CardData(**data).to_yaml()}\n---\n\n{text.strip()}\n".encode()


def publish(
    repo_id: str,
    files: Mapping[str, Path | bytes],  # `scores.json` as bytes
    card: str | None = None,
    *,
    private: bool | None = None,
    token: str | bool | None = None,
    revision: str | None = None,
    tags: Sequence[str] | str | None = None,
    overwrite: bool = False,
    keep_card: bool = False,
    path_in_repo: str | None = None,
    allow_patterns: Any = None,
    ignore_patterns: Any = None,
    **options: Any,
) -> Any:
    """Commit a model's `files` and its card, or a plain one, in place of the model that the repository holds.

    An edited card stays. If it was written for other scores, the push needs `keep_card`, or `overwrite` to replace it.
    `overwrite` also allows deleting another kind of model's weights. `options` go to `HfApi.create_commit`.
    """
    api, prefix = HfApi(token=token), posixpath.join((path_in_repo or "").strip("./"), "")
    options = {"commit_message": "Upload a model trained with hf-diffnet"} | {k: v for k, v in options.items() if v}
    inspect.signature(api.create_commit).bind(repo_id, [], **options)  # a misspelt one shouldn't leave a repository
    repo_id, present = open_repository(api, repo_id, private, revision)
    present = {name.removeprefix(prefix) for name in present if name.startswith(prefix)}
    stale = _stale_files(present, set(files), overwrite)

    def remote(name: str) -> bytes:
        with tempfile.TemporaryDirectory() as scratch:
            fetch = partial(api.hf_hub_download, repo_id, prefix + name, revision=revision, local_dir=scratch)
            return Path(_patiently(fetch)).read_bytes() if name in present else b""

    new, old = (
        RepoCard((card or _PLAIN_CARD).replace(MODEL_ID, repo_id)),
        RepoCard(remote(CARD).decode() or "---\n{}\n---\n"),
    )
    plain_text = RepoCard(_PLAIN_CARD.replace(MODEL_ID, repo_id)).text.strip()
    edited = old.text.strip() not in ("", plain_text, _stamped(old.text), new.text.strip())
    if edited and not (overwrite or keep_card):
        if SCORES in present and (remote(SCORES) != files.get(SCORES)):
            raise ValueError(
                "Its card may have been edited, and gives another model's scores, so nothing was uploaded. Keep that "
                "card with --keep-card, or replace it with --overwrite (keep_card=True or overwrite=True in Python)."
            )
        if card:
            warnings.warn(f"{repo_id} keeps its own card. --overwrite would replace it with the model's.", stacklevel=2)
    new.text = _stamped(new.text)
    keep_old = edited and (keep_card or not overwrite)
    uploads = dict(files)
    if tags or not keep_old:
        uploads[CARD] = _merged_card(new, old, keep_old, [tags] if isinstance(tags, str) else tags or ())
    names = list(filter_repo_objects(uploads, allow_patterns=allow_patterns, ignore_patterns=ignore_patterns))

    def commit() -> Any:
        added = [CommitOperationAdd(prefix + name, uploads[name]) for name in names]
        deleted = [CommitOperationDelete(prefix + name) for name in sorted(stale)]
        return api.create_commit(repo_id, [*added, *deleted], revision=revision, **options)

    return _patiently(commit)
