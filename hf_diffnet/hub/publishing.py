"""Publishing a model folder on the Hugging Face Hub, in one commit."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import CommitOperationAdd, HfApi
from huggingface_hub.errors import LocalTokenNotFoundError

from ..errors import DiffNetError, ModelError, first_line
from ..files import StrPath
from ..modeling.hub_diffnet import open_repository, publish
from ..recipes import load_recipe, publishable, to_yaml
from .card import MODEL_ID
from .folder import CARD, MANIFEST, RECIPE, fetch, local_folder, read_manifest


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


def check_repository(repo_id: str, private: bool) -> None:
    """Fail now, and not after hours of training, if the token can't write to the repository. Creates it if need be."""
    with _talking_to_hub(repo_id, "Training has not started."):
        api = HfApi()
        full_id, _ = open_repository(api, repo_id, private)
        # Asks how a file would be uploaded, which needs the right to write, and uploads nothing.
        api.preupload_lfs_files(full_id, [CommitOperationAdd(MANIFEST, b"{}")])


def _contents(folder: Path, name: str, repo_id: str) -> Path | bytes:
    if name == CARD:
        return (folder / name).read_text(encoding="utf-8").replace(MODEL_ID, repo_id).encode()
    if name == RECIPE:
        return to_yaml(publishable(load_recipe(folder / name))).encode()
    return folder / name


def push(model: StrPath, repo_id: str, *, private: bool = False) -> str:
    """Upload the model's own files, and nothing else that lies in its folder. Gives the commit's address."""
    if not local_folder(model).is_dir():
        raise ModelError(f"There is no model folder at {model}.")
    folder = fetch(model)
    manifest = read_manifest(folder, model)
    if manifest["kind"] == "nli":
        raise ModelError(f"{model} holds an NLI model, not one that hf-diffnet trained.")
    if manifest["kind"] == "diffnet" and not (folder / "processor_config.json").is_file():
        raise ModelError(f"{model} is incomplete: it lacks processor_config.json.")
    names = [name for name in (*manifest["files"], MANIFEST) if (folder / name).is_file()]
    again = shlex.join(["hf-diffnet", "push", str(model), repo_id, *["--private"] * private])
    with _talking_to_hub(repo_id, f"The model is safe in {model}. To try again: {again}"):
        return publish(
            repo_id, lambda full_id, _: {name: _contents(folder, name, full_id) for name in names}, private
        ).commit_url
