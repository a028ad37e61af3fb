"""The named data sets for the `datasets` library: in memory, or as Parquet files with a card."""

import hashlib
import json
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import datasets
from datasets.exceptions import DatasetGenerationError

from ..errors import DataError
from ..files import StrPath, refuse_overwriting_inputs, write_text
from .catalog import COLLECTIONS, collection, not_found, search, split_name
from .options import ReadOptions
from .sources import dataset_features, describe_data, input_files, load_corpus, load_examples, load_with_columns
from .writing import filled_in, write_rows

logger = logging.getLogger(__name__)

# What stands before a slice, in each term of a sum.
_SPLIT_NAME = re.compile(r"(?:^|(?<=\+))[^\[+]*")


def _rows(name: str, split: str, data_dir: StrPath | None) -> Sequence[Mapping[str, Any]]:
    load = load_corpus if name == "rocstories" else load_examples
    return load(f"{name}:{split}", ReadOptions(data_dir=data_dir))


def _rows_at_hand(name: str, data_dir: StrPath | None) -> dict[str, Sequence[Mapping[str, Any]]]:
    entry = collection(name)
    missing = [split for split in entry.splits if not search(name, split, data_dir)]
    if len(missing) == len(entry.splits) and not entry.hub:
        raise not_found(name, missing, data_dir)
    rows = {}
    for split in entry.splits:
        try:
            rows[split] = _rows(name, split, data_dir)
        except DataError as error:
            if split not in missing or len(missing) == len(entry.splits):
                raise
            logger.warning(f"Leaving out {split}: {error}")
    return rows


@dataclass
class StoryClozeConfig(datasets.BuilderConfig):
    """`content` is a hash of the rows, so that a fingerprint follows them, whether they come from files or the Hub."""

    content: str = ""


class StoryCloze(datasets.GeneratorBasedBuilder):
    BUILDER_CONFIG_CLASS = StoryClozeConfig
    rows: Mapping[str, Sequence[Mapping[str, Any]]]

    def _info(self) -> datasets.DatasetInfo:
        features = dataset_features(endings=self.config.name != "rocstories")
        return datasets.DatasetInfo(description=collection(self.config.name).terms, features=features)

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        return [datasets.SplitGenerator(name=split, gen_kwargs={"split": split}) for split in self.rows]

    def _generate_examples(self, split: str) -> Iterator[tuple[int, Mapping[str, Any]]]:
        yield from enumerate(self.rows[split])


class _Splits(datasets.DatasetDict):
    """Answers to `val` too, as DATA does."""

    def __missing__(self, split: str) -> datasets.Dataset:
        if split == "val" and "validation" in self:
            return self["validation"]
        raise KeyError(f"There is no split {split!r}. The splits are {', '.join(self)}.")


def load_story_cloze(name: str, data_dir: StrPath | None = None, *, split: str | Sequence[str] | None = None) -> Any:
    """Load the splits at hand of `v1.0`, `v1.5`, `rocstories`, `xstorycloze-LANGUAGE` or `sample`, for `datasets`.

    It gives a `DatasetDict`. As in `load_dataset`, a `split` such as `test` or `train[:10]+test` gives a `Dataset`,
    and a list gives a list. XStoryCloze's other splits are downloaded from the Hub.
    """
    if isinstance(split, list | tuple):
        return [load_story_cloze(name, data_dir, split=one) for one in split]
    if split is None:
        rows = _rows_at_hand(name, data_dir)
    else:
        split = _SPLIT_NAME.sub(lambda found: split_name(name, found[0]), str(split))
        rows = {key: _rows(name, key, data_dir) for key in _SPLIT_NAME.findall(split)}
    # The sets are small, and their terms are strict: no copy stays behind in a cache.
    with TemporaryDirectory() as scratch:
        content = hashlib.sha256(json.dumps(rows).encode()).hexdigest()
        builder = StoryCloze(cache_dir=scratch, config_name=name, content=content)
        builder.rows = rows
        try:
            builder.download_and_prepare()
        except DatasetGenerationError as error:
            if isinstance(error.__cause__, OSError):
                raise error.__cause__ from None
            raise
        # In memory, because Windows can't delete files that are mapped.
        found = builder.as_dataset(split, in_memory=True)
        return _Splits(found) if split is None else found


_MARK = "Written by `hf-diffnet data export`."
_COLUMNS = {
    "id": "The row's id in the original files, or its position from 0",
    "story": "The sentences, in order",
    "endings": "The candidate endings",
    "label": "The index of the right ending, from 0, or -1 where it isn't public",
}


def _card(name: str, about: Mapping[str, Any], sizes: dict[str, int], columns: list[str]) -> str:
    from huggingface_hub import DatasetCardData

    files = [{"split": split, "path": f"{split}.parquet"} for split in sizes]
    metadata = DatasetCardData(
        pretty_name=name,
        language=about["language"] and [about["language"]],
        license="cc-by-sa-4.0" if name.startswith("xstorycloze") else None,
        task_categories=["multiple-choice" if "endings" in columns else "text-generation"],
        configs=[{"config_name": name, "default": True, "data_files": files}],
    )
    return "\n".join(
        [
            f"---\n{metadata.to_yaml()}\n---\n\n# {name}\n",
            f"{about['terms']} Check the terms before you share this copy.\n",
            "| Split | Rows |\n|---|---|",
            *(f"| `{split}` | {size:,} |" for split, size in sizes.items()),
            "\n| Column | Holds |\n|---|---|",
            *(f"| `{column}` | {_COLUMNS[column]} |" for column in columns if column in _COLUMNS),
            *["| Any other | The same as in the original file |"] * (not _COLUMNS.keys() >= set(columns)),
            f"\n{_MARK} Open it with `datasets.load_dataset(folder)`.\n",
        ]
    )


def export_data(
    name: str,
    output_dir: StrPath,
    data_dir: StrPath | None = None,
    *,
    options: ReadOptions | None = None,
    split: str = "train",
) -> dict[str, int]:
    """Write a named set's splits that are at hand, or any DATA as `split`, and give the number of rows in each.

    Only an export of the same set is replaced.
    """
    folder = Path(output_dir)
    card = folder / "README.md"
    if folder.exists() and not folder.is_dir():
        raise DataError(f"{folder} is a file. Name a folder.")
    if name in COLLECTIONS or not re.search(r"[.:/\\]|^-$", name) and not Path(name).is_file():
        splits = {key: list(rows) for key, rows in load_story_cloze(name, data_dir).items()}
        about = describe_data(f"{name}:{next(iter(splits))}")
        inputs = [path for key in splits for path in search(name, key, data_dir)]
    elif re.fullmatch(r"\w+", split, re.ASCII):
        splits, inputs = {split: filled_in(load_with_columns(name, options, "endings"))}, input_files(name, options)
        about = describe_data(name)
        name = re.sub(r"[^\w.-]+", "-", about["name"])
    else:
        raise DataError(f"A split's name has only letters, digits and underscores, unlike {split!r}.")
    paths = {key: folder / f"{key}.parquet" for key in splits}
    refuse_overwriting_inputs(paths.values(), inputs)
    if card.exists():
        text = card.read_text(encoding="utf-8", errors="replace")
        if _MARK not in text or f"\n# {name}\n" not in text:
            raise DataError(f"{card} isn't from an export of {name}, and would be replaced. Choose another folder.")
    elif taken := [path for path in paths.values() if path.exists() and name not in COLLECTIONS]:
        raise DataError(f"{taken[0]} would be replaced. Choose another folder.")
    for key, rows in splits.items():
        write_rows(paths[key], rows)
    sizes = {key: len(rows) for key, rows in splits.items()}
    write_text(card, _card(name, about, sizes, list(next(iter(splits.values()))[0])))
    return sizes
