"""Publishing a model folder on the Hugging Face Hub, in one commit."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from huggingface_hub import CommitOperationAdd, HfApi
from huggingface_hub.errors import LocalTokenNotFoundError

from ..errors import DiffNetError, ModelError, first_line
from ..files import StrPath
from ..modeling.hub_diffnet import open_repository, publish
from ..recipes import load_recipe, publishable, to_yaml
from .folder import CARD, MANIFEST, RECIPE, SCORES, STOCK_KINDS, fetch, local_folder, read_manifest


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


def _upload(folder: Path, names: list[str], repo_id: str, **options: Any) -> str:
    files: dict[str, Path | bytes] = {name: folder / name for name in names if name != CARD}
    if RECIPE in files:
        files[RECIPE] = to_yaml(publishable(load_recipe(folder / RECIPE))).encode()
    if SCORES in files:
        files[SCORES] = (folder / SCORES).read_bytes()
    card = (folder / CARD).read_text(encoding="utf-8") if CARD in names else None
    return publish(repo_id, files, card, **options).commit_url


def push(
    model: StrPath,
    repo_id: str,
    *,
    private: bool = False,
    revision: str | None = None,
    overwrite: bool = False,
    keep_card: bool = False,
) -> str:
    """Upload the model's own files, and nothing else that lies in its folder. Gives the commit's address.

    It replaces the model on the branch `revision`, which is created if need be. Replacing another kind of model, or an
    edited card, needs `overwrite`, and `keep_card` leaves such a card. An adapter is merged into its encoder first.
    """
    if not local_folder(model).is_dir():
        raise ModelError(f"There is no model folder at {model}.")
    folder = fetch(model)
    manifest = read_manifest(folder, model)
    if manifest["kind"] in STOCK_KINDS:
        raise ModelError(f"{model} holds a stock model, not one that hf-diffnet trained.")
    if manifest["kind"] == "diffnet" and not (folder / "processor_config.json").is_file():
        raise ModelError(f"{model} is incomplete: it lacks processor_config.json.")
    flags = {
        "--private": private,
        "--overwrite": overwrite,
        "--keep-card": keep_card,
        f"--revision={revision}": revision,
    }
    again = shlex.join(["hf-diffnet", "push", str(model), repo_id, *(flag for flag, given in flags.items() if given)])
    with TemporaryDirectory() as scratch:
        if manifest["kind"] == "adapter":  # so that the repository opens with transformers alone
            from .adapter import write_merged

            folder, manifest = Path(scratch), write_merged(folder, Path(scratch))
        names = [name for name in (*manifest["files"], MANIFEST) if (folder / name).is_file()]
        with _talking_to_hub(repo_id, f"The model is safe in {model}. To try again: {again}"):
            return _upload(
                folder, names, repo_id, private=private, revision=revision, overwrite=overwrite, keep_card=keep_card
            )
