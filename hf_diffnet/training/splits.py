"""The rows that a run trains, validates and tests on."""

from typing import Any, NamedTuple

from ..data.examples import Example
from ..data.overlap import fingerprint, hold_out
from ..data.sources import ReadOptions, describe_data, load_examples
from ..errors import DataError
from .settings import Recipe


class Splits(NamedTuple):
    train: list[Example]
    validation: list[Example]
    test: list[Example]
    given_for_training: list[Example]  # with the rows held out of it, which chose the epoch
    description: dict[str, Any]


def read_splits(recipe: Recipe, sources: dict[str, Any], options: ReadOptions | None) -> Splits:
    rows = {
        name: load_examples(data, options, answers="required") for name, data in sources.items() if data is not None
    }
    description = {
        name: {**describe_data(sources[name]), "rows": len(split), "fingerprint": fingerprint(split)}
        for name, split in rows.items()
    }
    given = kept = rows["train"]
    held = rows.get("validation", [])
    if not held and recipe.validation_fraction:
        kept, held = hold_out(given, recipe.validation_fraction, recipe.split_seed)
        if not kept or not held:
            raise DataError("There are too few different stories to hold some out. Use --set validation_fraction=0.")
    return Splits(kept, held, rows.get("test", []), given, description)
