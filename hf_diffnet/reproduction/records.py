"""One JSON file for each finished run. It holds settings and figures, never a story."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..data.examples import Example
from ..errors import DiffNetError
from ..files import write_json
from ..hub.folder import read_json
from ..modeling.files_diffnet import check_format_version
from ..recipes import with_defaults, without_added_defaults
from ..statistics import winners

RunRecord = dict[str, Any]
RECORD_FORMAT = 1
# In a probe's record: its own model's answers on the entire story, where the seed's record is of another training.
ENTIRE_STORY = "entire_story_thousandths"


def pack(scores: Sequence[Sequence[float]], rows: Sequence[Example]) -> str:
    """The right ending's probability for each two-ending row, in thousandths. Only a tie rounds to 500."""

    def thousandths(pair: Sequence[float], label: int) -> int:
        rounding = math.ceil if pair[label] > 0.5 else math.floor
        return 500 if len(winners(pair)) > 1 else rounding(1000 * pair[label])

    return " ".join(str(thousandths(pair, row["label"])) for pair, row in zip(scores, rows, strict=True))


def right_probabilities(record: Mapping[str, Any], key: str = "right_thousandths") -> np.ndarray:
    return np.array(record[key].split(), dtype=int) / 1000


def first_stories(record: RunRecord, count: int | None) -> RunRecord:
    """The record with only its first `count` probabilities, or with all of them."""
    return record | {"right_thousandths": " ".join(record["right_thousandths"].split()[:count])}


def earned(probabilities: np.ndarray) -> np.ndarray:
    return (np.sign(probabilities - 0.5) + 1) / 2


def run_name(identity: Mapping[str, Any]) -> str:
    """Runs with other settings get other names, so that no scoring of a test split is ever overwritten."""
    named = without_added_defaults(identity)
    return f"seed-{identity['seed']}-{hashlib.sha256(json.dumps(named, sort_keys=True).encode()).hexdigest()[:8]}"


def _agrees(stored: Mapping[str, Any], asked: Mapping[str, Any]) -> bool:
    return all(stored.get(key) == value for key, value in asked.items())


def _read_record(path: Path) -> RunRecord:
    record = read_json(path)
    check_format_version(record.get("format_version"), path, RECORD_FORMAT, DiffNetError)
    return record


def matching(folder: Path, identity: Mapping[str, Any]) -> list[RunRecord]:
    """The records that agree with every key of `identity`."""
    records = map(_read_record, sorted(folder.glob("seed-*.json")))
    return [record for record in records if _agrees(with_defaults(record["identity"]), identity)]


def save_record(folder: Path, identity: Mapping[str, Any], figures: Mapping[str, Any]) -> RunRecord:
    record = {**figures, "format_version": RECORD_FORMAT, "identity": identity}
    write_json(folder / f"{run_name(identity)}.json", record)
    return record
