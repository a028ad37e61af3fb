"""Training and scoring the rows of a table, skipping what is finished."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ..analysis.evaluation import summarise
from ..analysis.probes import FULL, probe_examples
from ..data.examples import Example
from ..data.options import ReadOptions
from ..data.overlap import count_seen, fingerprint, folds, story_groups
from ..data.sources import describe_data, load_examples
from ..data.writing import write_submission
from ..errors import DataError
from ..loading import load_model
from ..recipes import keys_of, load_recipe, publishable
from ..recipes.keys import Recipe
from ..storage.folder import MANIFEST
from ..systems.base import System, scores_of
from ..training.inputs import input_hashes, reads_corpus
from ..training.run import train
from .records import ENTIRE_STORY, RunRecord, matching, model_folder, pack, save_record
from .tables import ROWS, Entry

FOLDS = 5
# The ways of running a row, which are also the folders of their records.
TEST, CROSS_VALIDATION, PROBED, RETRAINED = "v1.0", "v1.5", "probes", "probes-retrained"


def recipe_of(row: Entry, seed: int, changes: Mapping[str, Any]) -> Recipe:
    """`changes` apply to the rows that have those keys. What makes a row the row that it is can't be changed."""
    known = keys_of(load_recipe(row.recipe))
    if row.recipe == "bilstm":
        known.remove("encoder")  # it would turn the row into `bilstm-bert`
    own = {**{k: v for k, v in changes.items() if k in known}, **row.changes, "seed": seed}
    if row.over_splits:
        own["split_seed"] = load_recipe(row.recipe, **own).split_seed + seed
    return load_recipe(row.recipe, **own)


def _two_core_minutes(record: RunRecord, key: str) -> float:
    return record[key] / (120 if record["hardware"].get("threads") == 1 else 60)


@dataclass(frozen=True)
class Run:
    """One seed of one row of a table."""

    protocol: str
    row: Entry
    seed: int
    probe: str = FULL

    @property
    def place(self) -> Path:
        return Path(self.protocol, self.row.name, *([] if self.probe == FULL else [self.probe]))

    @property
    def unprobed(self) -> "Run":
        return Run(TEST, self.row, self.seed)

    @property
    def source(self) -> "Run":
        """The run whose language model this one reuses, or else itself."""
        if not self.row.language_model_of:
            return self
        return replace(self, row=ROWS[self.row.language_model_of], seed=0 if self.row.over_splits else self.seed)


def run_of(table: str, name: str, seed: int, probe: str = FULL, retrain: bool = False) -> Run:
    if table == "v1.5":
        return Run(CROSS_VALIDATION, ROWS[name], seed)
    return Run(TEST if probe == FULL else RETRAINED if retrain else PROBED, ROWS[name], seed, probe)


class Runner:
    """Does runs, and keeps their models and records in `folder`."""

    def __init__(
        self, folder: Path, changes: Mapping[str, Any], options: ReadOptions | None, probe_stories: int | None = None
    ) -> None:
        self.folder, self.changes, self.options, self.probe_stories = folder, changes, options, probe_stories
        self._splits: dict[str, list[Example]] = {}
        self._digests: dict[str, str] = {}
        self._entire_stories: dict[Path, str] = {}

    def _rows(self, name: str) -> list[Example]:
        if name not in self._splits:
            self._splits[name] = load_examples(
                name, self.options, answers="optional" if name == "v1.5:test" else "required"
            )
            if any(len(row["endings"]) != 2 for row in self._splits[name]):
                raise DataError(f"{name} has a story without exactly two endings, so it isn't the official file.")
        return self._splits[name]

    @cached_property
    def _probed_test(self) -> dict[str, list[Example]]:
        return probe_examples(self._rows("v1.0:test"))

    def _digest(self, split: str) -> str:
        if split not in self._digests:
            self._digests[split] = fingerprint(self._rows(split))[:16]
        return self._digests[split]

    def _stories(self, run: Run) -> int | None:
        """How many test stories the run scores, unless it is all of them."""
        if run.probe == FULL or self.probe_stories is None or self.probe_stories >= len(self._rows("v1.0:test")):
            return None
        return self.probe_stories

    def identity(self, run: Run) -> dict[str, Any]:
        """The settings and the contents of the inputs: what must be the same for a finished run to stand."""
        return self._model_identity(run) | ({} if run.probe == FULL else {"probe_stories": self._stories(run)})

    def _model_identity(self, run: Run) -> dict[str, Any]:
        recipe = recipe_of(run.row, run.seed, self.changes)
        values = publishable(recipe)
        if not reads_corpus(recipe):
            values.pop("corpus", None)
        hashes = input_hashes(recipe, None, self.options)
        names = ["v1.5:val", "v1.5:test"] if run.protocol == CROSS_VALIDATION else ["v1.0:val", "v1.0:test"]
        # The settings hold only a local path's last part, so its contents must tell two such paths apart.
        files = [digest for key in ("vectors", "corpus", "encoder", "language_model") for digest in hashes.get(key, ())]
        return values | {"inputs": [*map(self._digest, names), *files]}

    def finished(self, run: Run) -> RunRecord | None:
        return next(iter(matching(self.folder / "runs" / run.place, self.identity(run))), None)

    def _model_folder(self, run: Run) -> Path:
        return model_folder(
            self.folder / "models" / run.place, self.folder / "runs" / run.place, self._model_identity(run)
        )

    def _train(self, run: Run, data: Any, part: str = "") -> tuple[System, dict[str, Any]]:
        from ..training.feature_cache import keep_features  # it needs torch, which a dry run doesn't

        recipe = recipe_of(run.row, run.seed, self.changes)
        if run.row.language_model_of:
            source = self._model_folder(run.source)
            if not (source / MANIFEST).is_file():
                self._train(run.source, data)
            recipe = load_recipe(recipe, language_model=source)
        folder = self._model_folder(run) / part
        perturb = None if run.probe == FULL else lambda rows: probe_examples(rows)[run.probe] if rows else rows
        scores = train(recipe, train=data, output_dir=folder, resume=True, options=self.options, perturb=perturb)
        system = load_model(folder)
        keep_features(system)
        return system, scores

    def _on_test(self, run: Run) -> RunRecord:
        system, scores = self._train(run.unprobed if run.protocol == PROBED else run, "v1.0:val")
        rows, whole = (self._probed_test[probe][: self._stories(run)] for probe in (run.probe, FULL))
        started = time.perf_counter()
        probabilities = scores_of(system, rows)
        record = scores | {
            "data": scores["data"] | {"test": describe_data("v1.0:test") | {"rows": len(rows)}},
            "test": summarise(probabilities, rows, count_seen(whole, system.trained_on)),
            "scoring_seconds": round(time.perf_counter() - started, 1),
            "right_thousandths": pack(probabilities, rows),
        }
        if run.protocol == PROBED and self._was_trained_again(run, scores):
            if (folder := self._model_folder(run.unprobed)) not in self._entire_stories:
                self._entire_stories[folder] = pack(scores_of(system, whole), whole)
            record[ENTIRE_STORY] = self._entire_stories[folder]
        return record

    def _was_trained_again(self, run: Run, scores: Mapping[str, Any]) -> bool:
        """Another machine or number of threads makes another model of the same seed, with other answers."""
        recorded = self.finished(run.unprobed)
        return recorded is None or recorded.get("history") != scores.get("history")

    def _cross_validated(self, run: Run) -> RunRecord:
        rows, started = self._rows("v1.5:val"), time.perf_counter()
        out_of_fold: dict[int, Sequence[float]] = {}
        for number, fold in enumerate(folds(story_groups(rows), FOLDS, seed=0)):
            held = set(fold)
            system, scores = self._train(run, [row for at, row in enumerate(rows) if at not in held], f"fold-{number}")
            out_of_fold |= dict(zip(fold, scores_of(system, [rows[at] for at in fold]), strict=True))
        if run.seed == 0:
            system, _ = self._train(run, "v1.5:val", "all")
            answers = (found.to_dict(row) for row, found in system.judged(self._rows("v1.5:test")))
            write_submission(self.folder / "submissions" / f"{run.row.name}.zip", answers)
        probabilities = [out_of_fold[at] for at in range(len(rows))]
        return {
            **{key: scores[key] for key in ("precision", "versions", "hardware")},
            "folds": FOLDS,
            "out_of_fold": summarise(probabilities, rows, 0),
            "seconds": round(time.perf_counter() - started, 1),
            "right_thousandths": pack(probabilities, rows),
        }

    def perform(self, run: Run) -> RunRecord:
        figures = self._cross_validated(run) if run.protocol == CROSS_VALIDATION else self._on_test(run)
        return save_record(self.folder / "runs" / run.place, self.identity(run), figures)

    def minutes(self, run: Run) -> float:
        """What the run should take, from the row's timed runs if there are any."""
        timed = matching(self.folder / "runs" / TEST / run.row.name, {})
        training, scoring = 0.85 * run.row.minutes, 0.15 * run.row.minutes
        if timed:
            training, scoring = (
                min(_two_core_minutes(r, key) for r in timed) for key in ("seconds", "scoring_seconds")
            )
        if run.protocol == CROSS_VALIDATION:
            return 0.7 * training * (FOLDS + (run.seed == 0)) + 2 * scoring
        if stories := self._stories(run):
            scoring *= stories / len(self._rows("v1.0:test"))
        return scoring if run.protocol == PROBED else training + scoring

    def total_minutes(self, runs: Sequence[Run]) -> float:
        """Those of the runs, and of each model that one of them reuses, and must train first."""
        needed = [run.unprobed if run.protocol == PROBED else run.source for run in runs]
        models = {self._model_folder(run): run for run in needed}
        lost = [run for folder, run in models.items() if run not in runs and not (folder / MANIFEST).is_file()]
        return sum(map(self.minutes, [*runs, *lost]))
