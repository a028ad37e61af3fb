"""A data set as Parquet files and a card, which `datasets.load_dataset` opens."""

from pathlib import Path

from ..errors import DataError
from ..files import StrPath, refuse_overwriting_inputs, write_text
from .builder import load_story_cloze
from .splits import collection, search
from .writing import write_rows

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
