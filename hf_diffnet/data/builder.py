"""The named data sets for the `datasets` library: in memory, or as Parquet files with a card."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import datasets
from datasets.exceptions import DatasetGenerationError

from ..errors import DataError
from ..files import StrPath, file_hash, refuse_overwriting_inputs, write_text
from .catalog import collection, not_found, search
from .options import ReadOptions
from .sources import dataset_features, load_corpus, stream_rows
from .writing import write_rows

logger = logging.getLogger(__name__)


@dataclass
class StoryClozeConfig(datasets.BuilderConfig):
    """`content` is a hash of the files, so that an edited file never matches a cache or a fingerprint."""

    splits: list[str] = field(default_factory=list)
    content: str = ""


class StoryCloze(datasets.GeneratorBasedBuilder):
    BUILDER_CONFIG_CLASS = StoryClozeConfig

    def _info(self) -> datasets.DatasetInfo:
        features = dataset_features(endings=self.config.name != "rocstories")
        return datasets.DatasetInfo(description=collection(self.config.name).terms, features=features)

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        return [datasets.SplitGenerator(name=split, gen_kwargs={"split": split}) for split in self.config.splits]

    def _generate_examples(self, split: str) -> Iterator[tuple[int, Mapping[str, Any]]]:
        data, options = f"{self.config.name}:{split}", ReadOptions(data_dir=self.config.data_dir)
        if self.config.name == "rocstories":
            yield from enumerate(load_corpus(data, options))
        else:
            yield from enumerate(stream_rows(data, options, "endings"))


class _Splits(datasets.DatasetDict):
    """Answers to `val` too, as DATA does."""

    def __missing__(self, split: str) -> datasets.Dataset:
        if split == "val" and "validation" in self:
            return self["validation"]
        raise KeyError(f"There is no split {split!r}. The splits are {', '.join(self)}.")


def load_story_cloze(name: str, data_dir: StrPath | None = None) -> datasets.DatasetDict:
    """The splits of `v1.0`, `v1.5`, `rocstories`, `xstorycloze-LANGUAGE` or `sample` whose files are at hand."""
    files = {split: search(name, split, data_dir) for split in collection(name).splits}
    missing = [split for split, paths in files.items() if not paths]
    if len(missing) == len(files):
        raise not_found(name, missing, data_dir)
    if missing:
        logger.warning(f"Leaving out {' and '.join(missing)}: {not_found(name, missing, data_dir)}")
    # The sets are small, and their terms are strict: no copy stays behind in a cache.
    with TemporaryDirectory() as scratch:
        builder = StoryCloze(
            cache_dir=scratch,
            config_name=name,
            data_dir=str(data_dir) if data_dir else None,
            splits=[split for split in files if split not in missing],
            content=" ".join(file_hash(path) for paths in files.values() for path in paths),
        )
        try:
            builder.download_and_prepare()
        except DatasetGenerationError as error:
            if isinstance(error.__cause__, DataError | OSError):
                raise error.__cause__ from None
            raise
        return _Splits(builder.as_dataset(in_memory=True))


_MARK = "Written by `hf-diffnet data export`."
_COLUMNS = {
    "id": "The row's id in the original files, or its position from 0",
    "story": "The sentences, in order",
    "endings": "The candidate endings",
    "label": "The index of the right ending, from 0, or -1 where it isn't public",
}


def _card(name: str, sizes: dict[str, int], columns: list[str]) -> str:
    from huggingface_hub import DatasetCardData

    entry = collection(name)
    files = [{"split": split, "path": f"{split}.parquet"} for split in sizes]
    metadata = DatasetCardData(
        pretty_name=name,
        language=[entry.language],
        license="cc-by-sa-4.0" if name.startswith("xstorycloze") else None,
        task_categories=["multiple-choice" if "endings" in columns else "text-generation"],
        configs=[{"config_name": name, "default": True, "data_files": files}],
    )
    return "\n".join(
        [
            f"---\n{metadata.to_yaml()}\n---\n\n# {name}\n",
            f"{entry.terms} Check the terms before you share this copy.\n",
            "| Split | Rows |\n|---|---|",
            *(f"| `{split}` | {size:,} |" for split, size in sizes.items()),
            "\n| Column | Holds |\n|---|---|",
            *(f"| `{column}` | {_COLUMNS[column]} |" for column in columns),
            f"\n{_MARK} Open it with `datasets.load_dataset(folder)`.\n",
        ]
    )


def export_data(name: str, output_dir: StrPath, data_dir: StrPath | None = None) -> dict[str, int]:
    """Write the splits at hand, and give the number of rows in each. Only an export of the same set is replaced."""
    folder = Path(output_dir)
    card = folder / "README.md"
    if folder.exists() and not folder.is_dir():
        raise DataError(f"{folder} is a file. Name a folder.")
    splits = load_story_cloze(name, data_dir)
    paths = {split: folder / f"{split}.parquet" for split in splits}
    refuse_overwriting_inputs(paths.values(), (path for split in splits for path in search(name, split, data_dir)))
    if card.exists():
        text = card.read_text(encoding="utf-8", errors="replace")
        if _MARK not in text or f"\n# {name}\n" not in text:
            raise DataError(f"{card} isn't from an export of {name}, and would be replaced. Choose another folder.")
    for split, rows in splits.items():
        write_rows(paths[split], rows)
    write_text(card, _card(name, splits.num_rows, next(iter(splits.values())).column_names))
    return dict(splits.num_rows)
