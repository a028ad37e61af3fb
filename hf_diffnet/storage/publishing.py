"""Publishing a model folder on the Hugging Face Hub, in one commit.

Afterwards the repository describes that model alone. Nothing in it is lost unasked, and nothing that was made from the
user's own stories becomes public unasked.
"""

import hashlib
import inspect
import json
import logging
import posixpath
import re
import shlex
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from huggingface_hub import CardData, CommitInfo, CommitOperationAdd, CommitOperationDelete, HfApi, RepoCard
from huggingface_hub.errors import HfHubHTTPError, LocalTokenNotFoundError, RevisionNotFoundError
from huggingface_hub.utils import filter_repo_objects

from ..errors import DiffNetError, ModelError, first_line
from ..files import StrPath
from ..modeling.files_diffnet import MANIFEST, TRAINED_ON, UNRECORDED
from ..recipes import load_recipe, publishable, to_yaml
from .folder import (
    CARD,
    CONFIG,
    MODEL_ID,
    OUTSIDE_KINDS,
    RECIPE,
    SCORES,
    fetch,
    local_folder,
    read_json,
    read_manifest,
    read_trained_on,
)

logger = logging.getLogger(__name__)

T = TypeVar("T")

RETRY_SECONDS = (1, 4, 15)
_PASSING_FAULTS = (429, 502, 503, 504)
# A model can't work without these, and they list words of its training stories.
_WORD_FILES = {"words.json", "style.json", "language_model.json"}
_OWN_WORDS = (
    "The model lists words of its training stories, which may be your own. To allow a public repository, "
    "use `hf-diffnet push --public` (public=True in Python)."
)
_SHARDS = "model*.safetensors*"
_WEIGHTS = (
    _SHARDS, "model.onnx", "style.safetensors", "language_model.safetensors", "pytorch_model*.bin*", "adapter_model.*",
    "tf_model*.h5*", "flax_model*.msgpack*",
)  # fmt: skip
# Whatever else a loader would read as a part of the model.
_SETTINGS = (
    CONFIG, MANIFEST, SCORES, RECIPE, TRAINED_ON, *_WORD_FILES, "*_diffnet.py", "model.onnx.data", "fit.json",
    "processor_config.json", "generation_config.json", "adapter_config.json", "tokenizer*.json", "tokenizer.model",
    "special_tokens_map.json", "added_tokens.json", "vocab.txt", "vocab.json", "merges.txt", "sp*.model",
    "sentencepiece*.model", "chat_template.jinja",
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


@contextmanager
def _talking_to_hub(repo_id: str, advice: str) -> Iterator[None]:
    try:
        yield
    except DiffNetError:
        raise
    except Exception as error:  # the client raises errors of several unrelated libraries
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = first_line(error)
        if status in (401, 403) or isinstance(error, LocalTokenNotFoundError):
            cause = "the token is missing, or was refused. Run `hf auth login` with a token that may write there."
        raise ModelError(f"Can't publish to {repo_id}: {cause}\n{advice}") from error


def _open_repository(
    api: HfApi, repo_id: str, private: bool | None, own_words: bool, revision: str | None = None
) -> tuple[str, bool, set[str]]:
    """Create a repository and a branch, unless they exist. Gives its id, whether it is private, and its files."""
    hidden = bool(private or own_words)
    full_id = _patiently(lambda: api.create_repo(repo_id, private=hidden or None, exist_ok=True)).repo_id
    info = _patiently(lambda: api.model_info(full_id))
    # Creating leaves an existing repository as it is, which would publish what was meant to be private.
    if hidden and info.private is False:
        why = "" if private else f" {_OWN_WORDS}"
        raise ModelError(
            f"{full_id} exists and is public, so nothing was uploaded. Make it private, or choose another.{why}"
        )
    if revision is not None:
        try:
            info = _patiently(lambda: api.model_info(full_id, revision=revision))
        except RevisionNotFoundError:
            _patiently(lambda: api.create_branch(full_id, branch=revision, exist_ok=True))
    return full_id, bool(info.private), {file.rfilename for file in info.siblings or []}


def _learnt_only_public(scores: Mapping[str, Any]) -> bool:
    """Whether a run's `scores.json` shows that all its stories came from named splits."""
    sources = [data for split, data in scores.get("data", {}).items() if split != "test"]
    parts = [part for data in [*sources, *filter(None, [scores.get("corpus")])] for part in data.get("parts", [data])]
    # Only a named split has a known language, whatever a user's file is called.
    return bool(parts) and not scores.get("continued") and all(part.get("language") for part in parts)


def check_repository(repo_id: str, private: bool, system: str, planned: Mapping[str, Any]) -> None:
    """Fail now, and not after hours of training, if the model couldn't be pushed. Creates the repository if need be.

    `system` is the recipe's. `planned` has what the run's `scores.json` will say of `data`, `corpus` and `continued`.
    """
    has_words = system in ("bilstm", "style", "style-lm") or bool(planned["corpus"])
    with _talking_to_hub(repo_id, "Training has not started."):
        api = HfApi()
        full_id, _, _ = _open_repository(api, repo_id, private, has_words and not _learnt_only_public(planned))
        # Asks how a file would be uploaded, which needs the right to write, and uploads nothing.
        api.preupload_lfs_files(full_id, [CommitOperationAdd(MANIFEST, b"{}")])


def _matching(names: Iterable[str], patterns: Sequence[str]) -> set[str]:
    return {name for name in names if "/" not in name and any(fnmatch(name, pattern) for pattern in patterns)}


def _stale_files(present: set[str], new: set[str], overwrite: bool) -> set[str]:
    """The earlier model's files that the new one doesn't replace."""
    weights = _matching(present - new, _WEIGHTS)
    holds_model = bool(_matching(present, (*_WEIGHTS, CONFIG)))
    if holds_model and not present & {MANIFEST, "modeling_diffnet.py"}:
        loss = "a model that hf-diffnet didn't train, which would be replaced"
    elif lost := weights - _matching(weights, [_SHARDS] if _matching(new, [_SHARDS]) else []):
        loss = f"another kind of model, whose {min(lost)} would be deleted"
    else:
        loss = ""
    if loss and not overwrite:
        raise ModelError(
            f"The repository holds {loss}, so nothing was uploaded. "
            "Choose another, or allow that with --overwrite (overwrite=True in Python)."
        )
    return weights | _matching(present - new, _SETTINGS if holds_model else [])


def _merged_card(new: RepoCard, old: RepoCard, keep_old: bool, tags: Sequence[str]) -> bytes:
    ours, theirs = new.data.to_dict(), old.data.to_dict()
    if keep_old:
        data, text = theirs, old.text
    else:
        data, text = {key: value for key, value in theirs.items() if key not in _OWN_KEYS} | ours, new.text
        tags = [*(tag for tag in theirs.get("tags", ()) if tag not in _OWN_TAGS), *tags]
    data |= {"tags": list(dict.fromkeys([*data.get("tags", ()), *tags]))} if tags else {}
    return f"---\n{CardData(**data).to_yaml()}\n---\n\n{text.strip()}\n".encode()


def _contents(folder: Path, names: Iterable[str]) -> dict[str, Path | bytes]:
    """What to upload under each name. The recipe loses its local paths."""
    files: dict[str, Path | bytes] = {name: folder / name for name in names if (folder / name).is_file()}
    if RECIPE in files:
        files[RECIPE] = to_yaml(publishable(load_recipe(folder / RECIPE))).encode()
    if SCORES in files:
        files[SCORES] = (folder / SCORES).read_bytes()
    return files


def publish(
    folder: Path,
    names: Iterable[str],
    repo_id: str,
    *,
    private: bool | None = None,
    public: bool = False,
    with_hashes: bool = False,
    token: str | bool | None = None,
    revision: str | None = None,
    tags: Sequence[str] | str | None = None,
    overwrite: bool = False,
    keep_card: bool = False,
    path_in_repo: str | None = None,
    allow_patterns: Any = None,
    ignore_patterns: Any = None,
    **options: Any,
) -> CommitInfo:
    """Commit the files `names` of a model's folder, with a plain card if it has none, in place of the earlier model.

    `push` and `push_to_hub` both end here. The arguments are theirs, and `options` go to `HfApi.create_commit`.
    """
    if private and public:
        raise ModelError("A repository can't be both private and public. Ask for one of them.")
    api, prefix = HfApi(token=token), posixpath.join((path_in_repo or "").strip("./"), "")
    options = {"commit_message": "Upload a model trained with hf-diffnet"} | {k: v for k, v in options.items() if v}
    inspect.signature(api.create_commit).bind(repo_id, [], **options)  # a misspelt one shouldn't leave a repository
    files = _contents(folder, names)
    card = (folder / CARD).read_text(encoding="utf-8") if files.pop(CARD, None) else None
    own_stories = not (SCORES in files and _learnt_only_public(read_json(folder / SCORES)))
    own_words = own_stories and not public and bool(_WORD_FILES & files.keys())
    repo_id, is_private, present = _open_repository(api, repo_id, private, own_words, revision)
    present = {name.removeprefix(prefix) for name in present if name.startswith(prefix)}
    stale = _stale_files(present, set(files), overwrite)
    if own_words and not private:
        logger.warning(f"{repo_id} is private. {_OWN_WORDS}")
    if own_stories and not (is_private or with_hashes) and read_trained_on(folder) - {UNRECORDED}:
        files[TRAINED_ON] = json.dumps([UNRECORDED]).encode()
        logger.warning(
            f"{repo_id} is public, and the training stories may be your own, so their hashes are left out. Others "
            "then can't measure overlap with them. --with-hashes (with_hashes=True in Python) publishes them."
        )

    def remote(name: str) -> bytes:
        with TemporaryDirectory() as scratch:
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
            raise ModelError(
                "Its card may have been edited, and gives another model's scores, so nothing was uploaded. Keep that "
                "card with --keep-card, or replace it with --overwrite (keep_card=True or overwrite=True in Python)."
            )
        if card:
            warnings.warn(f"{repo_id} keeps its own card. --overwrite would replace it with the model's.", stacklevel=2)
    new.text = _stamped(new.text)
    keep_old = edited and (keep_card or not overwrite)
    if tags or not keep_old:
        files[CARD] = _merged_card(new, old, keep_old, [tags] if isinstance(tags, str) else tags or ())
    chosen = list(filter_repo_objects(files, allow_patterns=allow_patterns, ignore_patterns=ignore_patterns))

    def commit() -> CommitInfo:
        added = [CommitOperationAdd(prefix + name, files[name]) for name in chosen]
        deleted = [CommitOperationDelete(prefix + name) for name in sorted(stale)]
        return api.create_commit(repo_id, [*added, *deleted], revision=revision, **options)

    return _patiently(commit)


def push(
    model: StrPath,
    repo_id: str,
    *,
    private: bool = False,
    public: bool = False,
    with_hashes: bool = False,
    revision: str | None = None,
    overwrite: bool = False,
    keep_card: bool = False,
) -> str:
    """Publish a saved model on the Hugging Face Hub, in place of the repository's model.

    Only the model's own files are uploaded. An adapter is merged into its encoder first.

    Args:
        model: The model's folder, or `builtin:ranker`.
        repo_id: The repository, which is created if need be.
        private: Upload only to a private repository.
        public: Allow a public repository for a model that lists words of your own stories, such as a BiLSTM.
        with_hashes: Put the hashes of your own training stories in a public repository too.
        revision: The branch, which is created if need be.
        overwrite: Allow replacing an edited card, a stock model or another kind of model.
        keep_card: Leave an edited card as it is, though it gives another model's scores.

    Returns:
        The commit's address.

    Example:
        >>> push("out/demo", "YOUR_NAME/YOUR_MODEL", private=True)  # doctest: +SKIP
    """
    if not local_folder(model).is_dir():
        raise ModelError(f"There is no model folder at {model}.")
    folder = fetch(model)
    manifest = read_manifest(folder, model)
    if manifest["kind"] in OUTSIDE_KINDS:
        raise ModelError(f"{model} holds a stock model or a PEFT adapter, not one that hf-diffnet trained.")
    if manifest["kind"] == "diffnet" and not (folder / "processor_config.json").is_file():
        raise ModelError(f"{model} is incomplete: it lacks processor_config.json.")
    asked: dict[str, Any] = {
        "private": private,
        "public": public,
        "with_hashes": with_hashes,
        "overwrite": overwrite,
        "keep_card": keep_card,
    }
    flags = [f"--{name.replace('_', '-')}" for name in asked if asked[name]] + [f"--revision={revision}"] * bool(
        revision
    )
    again = shlex.join(["hf-diffnet", "push", str(model), repo_id, *flags])
    with TemporaryDirectory() as scratch:
        if manifest["kind"] == "adapter":  # so that the repository opens with transformers alone
            from .adapter import write_merged

            folder, manifest = Path(scratch), write_merged(folder, Path(scratch))
        with _talking_to_hub(repo_id, f"The model is safe in {model}. To try again: {again}"):
            return publish(folder, [*manifest["files"], MANIFEST], repo_id, revision=revision, **asked).commit_url
