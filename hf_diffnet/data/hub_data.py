"""`hub:ID[:CONFIG]:SPLIT`: a data set on the Hub, or a local folder in that form."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..errors import DataError
from .formats import file_records, memory_records
from .formats.delimited import SEPARATORS
from .options import ReadOptions
from .problems import Record, one_line

_NAME = re.compile(r"hub:((?:[A-Za-z]:[\\/])?[^:]+)(?::([^:]+))?:([^:]+)")  # a Windows drive has a colon of its own


def parse_hub_name(data: str) -> tuple[str, str | None, str]:
    if not (match := _NAME.fullmatch(data)):
        raise DataError(f"{data} isn't of the form hub:ID[:CONFIG]:SPLIT, such as hub:MoE-UNC/story_cloze:test.")
    return match[1], match[2], match[3]


@contextmanager
def _loading(data: str) -> Iterator[None]:
    try:
        yield
    except (DataError, Warning):
        raise
    except Exception as error:  # the library raises a dozen unrelated kinds
        hint = ""
        if "scripts are no longer supported" in str(error):
            hint = " Use a copy without a loading script, such as hub:MoE-UNC/story_cloze:test, or the files."
        raise DataError(f"{data} can't be loaded: {one_line(error.__cause__ or error)}{hint}") from error


def _pick(splits: Any, split: str, data: str) -> Any:
    split = "validation" if split == "val" and split not in splits else split
    if split not in splits:
        raise DataError(f"{data}: there is no split {split!r}. The splits are {', '.join(map(str, splits))}.")
    return splits[split]


def _is_plain_csv(builder: Any) -> bool:
    """Whether the files are CSV, and say all by themselves: their card sets no classes, and no way to read them."""
    if builder.name != "csv" or any(hasattr(feature, "names") for feature in (builder.info.features or {}).values()):
        return False
    return any(
        builder.config.pd_read_csv_kwargs == type(builder.config)(sep=sep).pd_read_csv_kwargs for sep in SEPARATORS
    )


def hub_records(data: str, options: ReadOptions) -> Iterator[Record]:
    import datasets

    repository, config, split = parse_hub_name(data)
    with TemporaryDirectory() as scratch, _loading(data):
        # A revision on the Hub never changes, but a folder can, so its rows stay out of the lasting cache.
        cache_dir = scratch if Path(repository).is_dir() else None
        builder = datasets.load_dataset_builder(repository, config, cache_dir=cache_dir)
        if _is_plain_csv(builder):  # the library would read the text "None" as a gap, and "007" as 7
            manager = datasets.DownloadManager(download_config=datasets.DownloadConfig(cache_dir=cache_dir))
            files = manager.download_and_extract(list(_pick(builder.config.data_files, split, data)))
            for path in manager.iter_files(files):
                yield from file_records(Path(path), options)
        elif cache_dir:  # streamed, because Windows can't delete a cache that is mapped into memory
            yield from memory_records(_pick(builder.as_streaming_dataset(), split, data))
        else:
            builder.download_and_prepare()
            yield from memory_records(_pick(builder.as_dataset(), split, data))
