"""The `datasets` builder of the Story Cloze Test, ROCStories and XStoryCloze."""

import hashlib
import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from tempfile import TemporaryDirectory
from typing import Any

import datasets
import pyarrow
from datasets.exceptions import DatasetGenerationError

from ..errors import DataError
from ..files import StrPath
from .options import ReadOptions
from .sources import load_corpus, stream_rows
from .splits import collection, content_hash, not_found, search

logger = logging.getLogger(__name__)

_TEXTS = datasets.List(datasets.Value("string"))
STORY_FEATURES = datasets.Features({"id": datasets.Value("string"), "story": _TEXTS})
EXAMPLE_FEATURES = datasets.Features({**STORY_FEATURES, "endings": _TEXTS, "label": datasets.Value("int64")})


@dataclass
class StoryClozeConfig(datasets.BuilderConfig):
    """`content` is a hash of the files, so that an edited file never matches a cache or a fingerprint."""

    splits: list[str] = field(default_factory=list)
    content: str = ""


class StoryCloze(datasets.GeneratorBasedBuilder):
    BUILDER_CONFIG_CLASS = StoryClozeConfig

    def _info(self) -> datasets.DatasetInfo:
        features = STORY_FEATURES if self.config.name == "rocstories" else EXAMPLE_FEATURES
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
            content=content_hash(path for paths in files.values() for path in paths),
        )
        try:
            builder.download_and_prepare()
        except DatasetGenerationError as error:
            if isinstance(error.__cause__, DataError | OSError):
                raise error.__cause__ from None
            raise
        return _Splits(builder.as_dataset(in_memory=True))


def to_dataset(examples: Iterable[Mapping[str, Any]]) -> datasets.Dataset:
    schema, remaining = EXAMPLE_FEATURES.arrow_schema, iter(examples)
    batches, digest = [], hashlib.sha256()
    while rows := list(islice(remaining, 10_000)):
        batches.append(pyarrow.RecordBatch.from_pylist(rows, schema=schema))
        digest.update(batches[-1].serialize())
    # Left to itself, `datasets` would pickle the whole table to fingerprint it.
    return datasets.Dataset(pyarrow.Table.from_batches(batches, schema), fingerprint=digest.hexdigest()[:16])
