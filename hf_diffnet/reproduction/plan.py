"""`reproduce`: plan the runs of some tables, do the missing ones, alone or several at a time, and sum them up."""

import logging
from collections.abc import Hashable, Mapping, Sequence
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed

from ..analysis.probes import FULL
from ..data.options import ReadOptions
from ..errors import DiffNetError, RecipeError, TrainingError
from ..files import StrPath
from ..recipes import keys_of, load_recipe
from ..recipes.keys import LSTM
from ..storage.folder import claim
from .records import RunRecord
from .runs import PROBED, TEST, Run, Runner, recipe_of, run_of
from .summary import summarise_table
from .tables import PROBES, ROWS, TABLES

logger = logging.getLogger(__name__)

MAX_JOBS = 256


def _title(run: Run) -> str:
    return f"{run.place.as_posix()}, seed {run.seed}"


def _shared_work(runner: Runner, run: Run) -> Hashable:
    """Equal for runs of which the first leaves a model, or a frozen model's outputs, to the others."""
    recipe = recipe_of(run.row, run.seed, runner.changes)
    frozen = getattr(recipe, "encoder" if recipe.system == "bilstm" else "language_model", None)
    if frozen not in (None, LSTM):
        return frozen
    if run.protocol in (TEST, PROBED):
        return run.source.row.name, run.source.seed
    return run.place, run.seed


def chains(runner: Runner, runs: Sequence[Run]) -> list[list[Run]]:
    """The runs that one process must do in order. Within a seed the longest chain is first, so that none idles last."""
    found: dict[Hashable, list[Run]] = {}
    for run in runs:
        found.setdefault(_shared_work(runner, run), []).append(run)
    return sorted(found.values(), key=lambda chain: (chain[0].seed, -sum(map(runner.minutes, chain))))


def _perform_chain(runner: Runner, chain: list[Run]) -> list[Run]:
    for run in chain:
        runner.perform(run)
    return chain


def perform_all(runner: Runner, runs: Sequence[Run], jobs: int) -> None:
    if jobs == 1:
        for number, run in enumerate(runs, start=1):
            logger.info(f"Run {number} of {len(runs)}: {_title(run)}")
            runner.perform(run)
        return
    workers = Parallel(jobs, batch_size=1, return_as="generator_unordered")
    finished = workers(delayed(_perform_chain)(runner, chain) for chain in chains(runner, runs))
    try:
        for number, run in enumerate((run for chain in finished for run in chain), start=1):
            logger.info(f"Finished {number} of {len(runs)}: {_title(run)}")
    except BrokenProcessPool as error:
        raise TrainingError(
            "A run was killed, most likely for lack of memory. Finished runs are kept: go on with fewer --jobs."
        ) from error


def _chosen(tables: Sequence[str], rows: Sequence[str] | None, changes: Mapping[str, Any]) -> dict[str, list[str]]:
    for table in tables:
        if table not in TABLES:
            raise DiffNetError(f"There is no table {table!r}. Choose from: {', '.join(TABLES)}.")
    known = list(dict.fromkeys(name for table in tables for name in TABLES[table]))
    for name in rows or ():
        if name not in known:
            raise DiffNetError(f"{' and '.join(tables)} has no row {name!r}. Choose from: {', '.join(known)}.")
    keys = set().union(*(keys_of(load_recipe(ROWS[name].recipe)) for name in known)) - {"seed", "system", "name"}
    for key in changes.keys() - keys:
        raise RecipeError(f"No row of {' or '.join(tables)} lets --set change {key!r}.")
    return {table: [name for name in TABLES[table] if not rows or name in rows] for table in tables}


def reproduce(
    tables: Sequence[str],
    output_dir: StrPath,
    *,
    seeds: int = 10,
    rows: Sequence[str] | None = None,
    changes: Mapping[str, Any] | None = None,
    retrain_probes: bool = False,
    options: ReadOptions | None = None,
    dry_run: bool = False,
    jobs: int = 1,
    probe_stories: int | None = None,
    probes: Sequence[str] | None = None,
) -> list[dict[str, Any]]:
    """Train and score the rows of the papers' tables, and put our figures beside the published ones.

    It needs the Story Cloze files, and skips the runs that `output_dir` holds already.

    Args:
        tables: Any of "overall", "v1.5", "ablations", "probes", "uw" and "recipes".
        output_dir: The folder for the models and the records of the runs.
        seeds: How many runs each row gets.
        rows: The names of the rows to run. The default is all.
        changes: New values for recipe keys. Each applies to the rows that have that key.
        retrain_probes: Train a new model on each probe's changed stories.
        options: Where the data is, if not in `HF_DIFFNET_DATA`.
        dry_run: Train nothing, and sum up the runs that are finished.
        jobs: How many runs go on at once, each in a process with its share of the cores.
        probe_stories: Score each probe on only the first that many test stories.
        probes: The names of the probes to run. The default is all.

    Returns:
        For each table, its name as `table`, its `caption` and its `rows`.
    """
    if not 1 <= seeds <= 1000:
        raise DiffNetError(f"--seeds must be from 1 to 1000, not {seeds}.")
    if not 1 <= jobs <= MAX_JOBS:
        raise DiffNetError(f"--jobs must be from 1 to {MAX_JOBS}, not {jobs}.")
    if probe_stories is not None and probe_stories < 1:
        raise DiffNetError(f"--probe-stories must be 1 or more, not {probe_stories}.")
    if probe_stories and "probes" not in tables:
        raise DiffNetError("--probe-stories shortens only the table `probes`. The others score every story.")
    if probes and ("probes" not in tables or set(probes) - set(PROBES)):
        raise DiffNetError(f"--which-probes is for the table `probes`, and takes these names: {', '.join(PROBES)}.")
    chosen = _chosen(tables, rows, changes or {})
    runner = Runner(Path(output_dir), changes or {}, options, probe_stories)

    def runs_of(table: str, name: str, probe: str) -> list[Run]:
        row = ROWS[ROWS[name].ensemble_of or name]
        return [run_of(table, row.name, seed, probe, retrain_probes) for seed in range(1 if row.one_seed else seeds)]

    def records(table: str, name: str, probe: str) -> list[RunRecord]:
        return [record for run in runs_of(table, name, probe) if (record := runner.finished(run))]

    planned = {
        (run.place, run.seed): run
        for table, names in chosen.items()
        for name in names
        for probe in ((probes or PROBES) if table == "probes" else [FULL])
        for run in runs_of(table, name, probe)
    }
    # Seed by seed, so that a stopped command leaves some of every row; and an LSTM before the rows that reuse it.
    missing = sorted(
        (r for r in planned.values() if not runner.finished(r)), key=lambda r: (r.seed, bool(r.row.language_model_of))
    )
    minutes = runner.total_minutes(missing)
    duration = f"{minutes:.0f} min" if minutes < 120 else f"{minutes / 60:.0f} hours"
    logger.info(
        f"{len(planned) - len(missing)} of {len(planned)} runs are finished. "
        f"Expect about {duration} more on two CPU cores."
    )
    if not dry_run:
        with claim(Path(output_dir)):
            perform_all(runner, missing, jobs)
    return [
        summarise_table(table, names, partial(records, table), retrain_probes)
        for table, names in chosen.items()
        if names
    ]
