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
from ..modeling.files_diffnet import check_format_version
from ..recipes import with_defaults
from ..statistics import winners
from ..storage.folder import SCORES, read_json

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
    """The probabilities that `pack` stored in a record."""
    return np.array(record[key].split(), dtype=int) / 1000


def first_stories(record: RunRecord, count: int | None) -> RunRecord:
    """The record with only its first `count` probabilities, or with all of them."""
    return record | {"right_thousandths": " ".join(record["right_thousandths"].split()[:count])}


def earned(probabilities: np.ndarray) -> np.ndarray:
    """Each row's credit: 1 if it was answered rightly, 0 if wrongly, and a half for a tie."""
    return (np.sign(probabilities - 0.5) + 1) / 2


def run_name(identity: Mapping[str, Any]) -> str:
    """Runs with other settings get other names, so that no scoring of a test split is ever overwritten.

    A key at its default is left out, so a new key renames nothing.
    """
    defaults = with_defaults({"system": identity["system"]})
    named = {key: value for key, value in identity.items() if key == "system" or value != defaults.get(key)}
    return f"seed-{identity['seed']}-{hashlib.sha256(json.dumps(named, sort_keys=True).encode()).hexdigest()[:10]}"


def _agrees(stored: Mapping[str, Any], asked: Mapping[str, Any]) -> bool:
    """A stored run with a first stage on a corpus is another run, though no recipe has that key to ask for."""
    settings = with_defaults(stored)
    return all(settings.get(key) == value for key, value in {"corpus_stories": None, **asked}.items())


def _holds_run(folder: Path, record: Path, identity: Mapping[str, Any]) -> bool:
    """Whether a model folder is this run's, by its record, or else by what its model or its checkpoint stores.

    Those two don't name every input. Training checks the others before it goes on from either.
    """
    if record.is_file():
        return _agrees(_read_record(record)["identity"], identity)
    settings = {key: value for key, value in identity.items() if key != "inputs"}
    for path in sorted(folder.rglob(SCORES)):
        scores = read_json(path)
        files = [digest for key in ("vectors", "corpus") for digest in scores.get("input_files", {}).get(key, ())]
        return _agrees(scores["recipe"], settings) and set(files) <= set(identity["inputs"])
    for path in sorted(folder.rglob("step-*/state.json")):
        stored = read_json(path)["identity"]
        return _agrees(stored, {key: value for key, value in settings.items() if key in stored})
    return False


def model_folder(models: Path, records: Path, identity: Mapping[str, Any]) -> Path:
    """Where in `models` a run's model and checkpoints are, or will be. `records` is the folder of its record.

    A stored folder whose name has eight digits was named from other keys, and is known by what it holds.
    """
    named = models / run_name(identity)
    stored = [] if named.exists() else sorted(models.glob(f"seed-{identity['seed']}-" + "?" * 8))
    return next((folder for folder in stored if _holds_run(folder, records / f"{folder.name}.json", identity)), named)


def _read_record(path: Path) -> RunRecord:
    record = read_json(path)
    check_format_version(record.get("format_version"), path, RECORD_FORMAT, DiffNetError)
    return record


def matching(folder: Path, identity: Mapping[str, Any]) -> list[RunRecord]:
    """The records that agree with every key of `identity`."""
    records = map(_read_record, sorted(folder.glob("seed-*.json")))
    return [record for record in records if _agrees(record["identity"], identity)]


def save_record(folder: Path, identity: Mapping[str, Any], figures: Mapping[str, Any]) -> RunRecord:
    """Store a finished run's figures with its `identity`, which is its settings and the hashes of its inputs."""
    record = {**figures, "format_version": RECORD_FORMAT, "identity": identity}
    write_json(folder / f"{run_name(identity)}.json", record)
    return record
