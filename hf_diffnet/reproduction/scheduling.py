"""Doing the missing runs, one after another or several at a time."""

import logging
from collections.abc import Hashable, Sequence
from concurrent.futures.process import BrokenProcessPool

from joblib import Parallel, delayed

from ..errors import TrainingError
from ..training.settings import LSTM
from .runs import PROBED, TEST, Run, Runner, recipe_of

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
        return run.row.language_model_of or run.row.name, run.seed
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
