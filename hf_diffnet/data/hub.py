"""Data sets on the Hugging Face Hub, written `hub:ID[:CONFIG]:SPLIT`."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..errors import DataError
from .problems import one_line


def parse_hub_name(data: str) -> tuple[str, str | None, str]:
    parts = data.split(":")[1:]
    if len(parts) not in (2, 3) or not all(parts):
        raise DataError(f"{data} isn't of the form hub:ID[:CONFIG]:SPLIT, such as hub:MoE-UNC/story_cloze:test.")
    return parts[0], parts[1] if len(parts) == 3 else None, parts[-1]


def hub_rows(data: str) -> Iterator[dict[str, Any]]:
    """ID may be a local folder too, such as one from `data export`."""
    import datasets

    repository, config, split = parse_hub_name(data)
    with TemporaryDirectory() as scratch:
        try:
            # A revision on the Hub never changes, but a folder can, so its rows stay out of the lasting cache.
            cache_dir = scratch if Path(repository).is_dir() else None
            splits = datasets.load_dataset(repository, config, cache_dir=cache_dir)
        except Exception as error:  # the library raises a dozen unrelated kinds
            hint = ""
            if "scripts are no longer supported" in str(error):
                hint = " Use a copy without a loading script, such as hub:MoE-UNC/story_cloze:test, or the files."
            raise DataError(f"{data} can't be loaded: {one_line(error.__cause__ or error)}{hint}") from error
        split = "validation" if split == "val" and split not in splits else split
        if split not in splits:
            raise DataError(f"{data}: there is no split {split!r}. The splits are {', '.join(map(str, splits))}.")
        yield from splits[split]
