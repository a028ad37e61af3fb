"""Which rows each step trains on, and at what learning rate. Both follow from the step's number alone."""

import math
from collections.abc import Sequence

import numpy as np

from .settings import LoopRecipe

# Rows are sorted by length within pools of this many batches: little padding, yet new batches in every epoch.
POOL_BATCHES = 20


def epoch_batches(lengths: Sequence[int], size: int, seed: int, epoch: int, group_by_length: bool) -> list[list[int]]:
    rng = np.random.default_rng([seed, epoch])
    order = rng.permutation(len(lengths)).tolist()
    if group_by_length:
        pool = size * POOL_BATCHES
        order = [
            row for at in range(0, len(order), pool) for row in sorted(order[at : at + pool], key=lengths.__getitem__)
        ]
    batches = [order[at : at + size] for at in range(0, len(order), size)]
    return [batches[index] for index in rng.permutation(len(batches))]


def own_passes(batch: list[int], recipe: LoopRecipe, process: int, processes: int) -> list[list[int]]:
    """One process's rows for each pass of a step. In a short batch, some are empty."""
    own, size = batch[process::processes], recipe.batch_size
    return [own[at * size : (at + 1) * size] for at in range(math.ceil(len(batch) / processes / size))]


def rate_factor(recipe: LoopRecipe, step: int, steps_per_epoch: int, total: int) -> float:
    warmup = math.ceil(recipe.warmup * total)
    if step < warmup:
        return (step + 1) / warmup
    if recipe.schedule == "exponential":
        return recipe.epoch_decay ** (step // steps_per_epoch)
    return (total - step) / (total - warmup)


def step_seed(seed: int, step: int, process: int) -> int:
    """Dropout's seed. Setting it at every step leaves a checkpoint no random state to store."""
    return int(np.random.SeedSequence([seed, step, process]).generate_state(1)[0])
