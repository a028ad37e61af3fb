"""Publishing a model that is in memory."""

import tempfile
from pathlib import Path
from typing import Any

from transformers.utils.hub import hf_api

# What `hf-diffnet train` says of a model. Left in a repository, they would describe the one that this replaces.
_TRAINING_FILES = ["system.json", "scores.json", "recipe.yaml"]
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


def push_model(model: Any, repo_id: str, private: bool | None, token: Any, max_shard_size: Any, **options: Any) -> Any:
    if model.processor is None:
        raise ValueError("The model has no processor, and couldn't predict once published. Set model.processor.")
    api = hf_api()
    repo_id, files = open_repository(api, repo_id, private, token)
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder, max_shard_size=max_shard_size)
        if "README.md" not in files or "scores.json" in files:  # a card that someone wrote stays
            Path(folder, "README.md").write_text(_CARD.replace("REPOSITORY", repo_id), encoding="utf-8")
        try:
            return api.upload_folder(
                repo_id=repo_id, folder_path=folder, delete_patterns=_TRAINING_FILES, token=token, **options
            )
        except Exception as error:
            error.add_note("The model in memory is unchanged. Call push_to_hub again, or keep it with save_pretrained.")
            raise
