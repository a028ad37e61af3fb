"""One JSON file for each finished run. It holds settings and figures, never a story."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..analysis.statistics import winners
from ..data.examples import Example
from ..files import write_json
from ..hub.folder import read_json

Record = dict[str, Any]
RECORD_FORMAT = 1


def pack(scores: Sequence[Sequence[float]], rows: Sequence[Example]) -> str:
    """The right ending's probability for each two-ending row, in thousandths. Only a tie rounds to 500."""

    def thousandths(pair: Sequence[float], label: int) -> int:
        rounding = math.ceil if pair[label] > 0.5 else math.floor
        return 500 if len(winners(pair)) > 1 else rounding(1000 * pair[label])

    return " ".join(str(thousandths(pair, row["label"])) for pair, row in zip(scores, rows, strict=True))


def right_probabilities(record: Mapping[str, Any]) -> np.ndarray:
    return np.array(record["right_thousandths"].split(), dtype=int) / 1000


def earned(probabilities: np.ndarray) -> np.ndarray:
    return (np.sign(probabilities - 0.5) + 1) / 2


def run_name(identity: Mapping[str, Any]) -> str:
    """Runs with other settings get other names, so that no scoring of a test split is ever overwritten."""
    return f"seed-{identity['seed']}-{hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:8]}"


def matching(folder: Path, identity: Mapping[str, Any]) -> list[Record]:
    """The records that agree with `identity` on every key that both have."""
    records = [read_json(path) for path in sorted(folder.glob("seed-*.json"))]
    return [r for r in records if all(identity.get(key, value) == value for key, value in r["identity"].items())]


def save_record(folder: Path, identity: Mapping[str, Any], figures: Mapping[str, Any]) -> Record:
    record = {**figures, "format_version": RECORD_FORMAT, "identity": identity}
    write_json(folder / f"{run_name(identity)}.json", record)
    return record
