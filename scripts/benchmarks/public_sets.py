"""Other people's benchmarks, as they lie under `benchmarks` in HF_DIFFNET_DATA."""

import os
from pathlib import Path
from random import Random

from hf_diffnet import ReadOptions, load_examples
from hf_diffnet.data.examples import Example

FILES = {
    "hellaswag": {"dev": "val.jsonl.gz"},
    "piqa": {"train": "train.jsonl.gz", "dev": "valid.jsonl"},
    "socialiqa": {"train": "train.jsonl.gz", "dev": "dev.jsonl"},
    "ecare": {"train": "train.jsonl.gz", "dev": "dev.jsonl"},
    "codah": {"dev": "full_data.tsv"},
}
CODAH_COLUMNS = ReadOptions(story_column="2", ending_column="3,4,5,6", label_column="7", label_base=0)


def folder_of(name: str) -> Path:
    return Path(os.environ["HF_DIFFNET_DATA"], "benchmarks", name)


def benchmark_rows(name: str, split: str, count: int | None = None) -> list[Example]:
    """All the rows in their order, or a seeded sample of `count`."""
    options = CODAH_COLUMNS if name == "codah" else None
    rows = load_examples(folder_of(name) / FILES[name][split], options, answers="required")
    return rows if count is None else Random(0).sample(rows, min(count, len(rows)))
