"""Data that has a name: splits such as `v1.0:test` with the files behind them, and data sets on the Hub."""

import filecmp
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..errors import DataError
from ..files import StrPath
from .decoding import unpacked_name
from .formats import file_records, memory_records
from .options import ReadOptions
from .problems import Record, one_line
from .tables import SEPARATORS

DATA_VARIABLE = "HF_DIFFNET_DATA"
XSTORYCLOZE_LANGUAGES = ("ar", "en", "es", "eu", "hi", "id", "my", "ru", "sw", "te", "zh")
SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".json", ".jsonl", ".parquet")

_HUB_NAME = re.compile(r"hub:((?:[A-Za-z]:[\\/])?[^:]+)(?::([^:]+))?:([^:]+)")  # a Windows drive has its own colon
_FORM = "Request them from their authors at https://cs.rochester.edu/nlp/rocstories/."
_FORM_TERMS = "Its authors give it out on request, under their own terms, at https://cs.rochester.edu/nlp/rocstories/."


@dataclass(frozen=True)
class Collection:
    """`splits` gives each split's usual file name, and a pattern that its other names match too.

    `hub` is the `hub:ID:CONFIG` that has the splits which aren't on disk.
    """

    splits: dict[str, tuple[str, str]]
    terms: str
    where: str = _FORM
    language: str = "en"
    hub: str | None = None


def _story_cloze(release: str, val: str, test: str, credit: str, where: str = _FORM) -> Collection:
    def pattern(split: str) -> str:
        season, year = release[:-4], release[-4:]
        return rf"(?!.*split_20_80)(?=.*(?:cloze.*{year}|{season}_?{year})).*(?<![a-z]){split}(?![a-z])"

    splits = {"validation": (val, pattern("val(?:id|idation)?")), "test": (test, pattern("test"))}
    return Collection(splits, f"{credit} {_FORM_TERMS}", where)


def _xstorycloze(language: str) -> Collection:
    stem = f"spring2016.val.{language}.tsv.split_20_80_"
    return Collection(
        {split: (f"{stem}{split}.tsv", stem.replace(".", "_") + split) for split in ("train", "eval")},
        "XStoryCloze, by Lin et al. (2022) and their translators, under CC BY-SA 4.0.",
        "Without them the split is downloaded from the Hugging Face Hub.",
        language,
        f"hub:juletxara/xstory_cloze:{language}",
    )


COLLECTIONS = {
    "v1.0": _story_cloze(
        "spring2016",
        "cloze_test_val__spring2016 - cloze_test_ALL_val.csv",
        "cloze_test_test__spring2016 - cloze_test_ALL_test.csv",
        "The Story Cloze Test v1.0, by Mostafazadeh et al. (2016) and their crowd workers.",
        f"{_FORM} To train with no request, use --train xstorycloze-en:train --train xstorycloze-en:eval, which "
        "download from the Hub, and together are v1.0 val under CC BY-SA 4.0.",
    ),
    "v1.5": _story_cloze(
        "winter2018",
        "cloze_test_val__winter2018-cloze_test_ALL_val - 1 - 1.csv",
        "cloze_test_test__winter2018-cloze_test_ALL_test - 1.csv",
        "The Story Cloze Test v1.5, by Sharma et al. (2018) and their crowd workers.",
    ),
    "rocstories": Collection(
        {"train": ("ROCStories*.csv", ".*roc_?stories")},
        f"ROCStories, by Mostafazadeh et al. (2016) and their crowd workers. {_FORM_TERMS}",
    ),
    **{f"xstorycloze-{language}": _xstorycloze(language) for language in XSTORYCLOZE_LANGUAGES},
    "sample": Collection(
        {"train": ("train.jsonl", "train"), "test": ("test.jsonl", "test")},
        "The sample stories of hf-diffnet, which are model-written and model-labelled.",
        "Install hf-diffnet again.",
    ),
}


def collection(name: str) -> Collection:
    """The named data set, such as `v1.0`."""
    if name not in COLLECTIONS:
        raise DataError(
            f"There is no data set {name!r}. The names are v1.0, v1.5, rocstories, sample and "
            f"xstorycloze-LANGUAGE ({', '.join(XSTORYCLOZE_LANGUAGES)})."
        )
    return COLLECTIONS[name]


def split_name(name: str, split: str) -> str:
    """The split's own name, which for `val` is `validation`."""
    splits = collection(name).splits
    split = "validation" if split == "val" and "validation" in splits else split
    if split == "train" and split not in splits:
        raise DataError(f"The Story Cloze Test has no train split. Train on {name}:val, as published systems do.")
    if split not in splits:
        raise DataError(f"{name} has no split {split!r}. It has {' and '.join(splits)}.")
    return split


def _folder(name: str, data_dir: StrPath | None) -> Path | None:
    if name == "sample":
        return Path(__file__).parent / "sample"
    chosen = data_dir or os.environ.get(DATA_VARIABLE)
    return Path(os.path.expanduser(chosen)) if chosen else None


def _data_files(folder: Path) -> list[Path]:
    found, visited = [], set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        names = [name for name in sorted(files) if not name.startswith((".", "~$"))]
        found += [Path(parent, name) for name in names if unpacked_name(name).lower().endswith(SUFFIXES)]
    return [path for path in found if path.is_file()]


def _comparable(path: Path) -> str:
    """A file's name with one kind of separator, and without the "test" of "cloze test", which names no split."""
    return re.sub("cloze_?test", "cloze", re.sub("[^a-z0-9]+", "_", path.name.lower().replace("%20", " ")))


def search(name: str, split: str, data_dir: StrPath | None) -> list[Path]:
    """The files of a split, if any. Only ROCStories comes in several."""
    folder = _folder(name, data_dir)
    pattern = collection(name).splits[split][1]
    found = [path for path in _data_files(folder) if re.match(pattern, _comparable(path))] if folder else []
    if name == "rocstories":
        return [path for path in found if not re.search("cloze|(?<![a-z])(readme|license)", _comparable(path))]
    if not all(filecmp.cmp(found[0], other, shallow=False) for other in found[1:]):
        listed = "".join(f"\n  {path}" for path in found)
        raise DataError(f"Files that differ could each be {name}:{split}. Keep one, or give its path:{listed}")
    return found[:1]


def not_found(name: str, splits: list[str], data_dir: StrPath | None) -> DataError:
    """The error for splits whose files are missing, which says where to get them."""
    folder, entry = _folder(name, data_dir), collection(name)
    wanted = " and ".join(repr(entry.splits[split][0]) for split in splits)
    if folder is None:
        cause = "No data folder is set"
    else:
        cause = f"Nothing so named is under {folder}" if folder.is_dir() else f"{folder} isn't a folder"
    return DataError(
        f"{name} needs {wanted}, or a name like it. {cause}. "
        f"Give the folder that holds the files with --data-dir or {DATA_VARIABLE}. {entry.where}"
    )


def split_files(name: str, split: str, data_dir: StrPath | None) -> list[Path]:
    """The files of a split, or none if it is to be downloaded."""
    if (found := search(name, split, data_dir)) or collection(name).hub:
        return found
    raise not_found(name, [split], data_dir)


def parse_hub_name(data: str) -> tuple[str, str | None, str]:
    """The repository or folder, the config and the split of `hub:ID[:CONFIG]:SPLIT`."""
    if not (match := _HUB_NAME.fullmatch(data)):
        raise DataError(f"{data} isn't of the form hub:ID[:CONFIG]:SPLIT, such as hub:MoE-UNC/story_cloze:test.")
    return match[1], match[2], match[3]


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


def _hub_records(data: str, options: ReadOptions) -> Iterator[Record]:
    import datasets

    repository, config, split = parse_hub_name(data)
    with TemporaryDirectory() as scratch:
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


def hub_records(data: str, options: ReadOptions) -> Iterator[Record]:
    """The records of `hub:ID[:CONFIG]:SPLIT`, which is on the Hub or is a local folder in that form."""
    try:
        yield from _hub_records(data, options)
    except (DataError, Warning):
        raise
    except Exception as error:  # the library raises a dozen unrelated kinds
        hint = ""
        if "scripts are no longer supported" in str(error):
            hint = " Use a copy without a loading script, such as hub:MoE-UNC/story_cloze:test, or the files."
        raise DataError(f"{data} can't be loaded: {one_line(error.__cause__ or error)}{hint}") from error
