"""The one training loop, for every network and every device.

A step's rows, learning rate and dropout follow from the seed and the step's number alone.
"""

import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor, nn
from tqdm.auto import tqdm

from ..errors import TrainingError
from ..modeling.tensors_diffnet import IGNORED_LABEL
from ..recipes.keys import LoopRecipe
from .checkpoints import Progress, Tensors, list_checkpoints, load_checkpoint, save_checkpoint
from .cpu_speedups import OwnOperations, backward_in_halves, can_share_threads, draw_seed, has_own_operations
from .devices import Autocast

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


def make_optimizer(weights: Mapping[str, nn.Parameter], recipe: LoopRecipe, device: torch.device) -> Any:
    """The new head may have its own rate. Biases and layer norms get no weight decay."""
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for name, weight in weights.items():
        is_new = name.startswith("head.") and not name.startswith("head.nli.")
        rate = recipe.head_learning_rate if is_new and recipe.head_learning_rate else recipe.learning_rate
        groups.setdefault((rate, recipe.weight_decay if weight.dim() > 1 else 0.0), []).append(weight)
    parameters = [{"params": members, "lr": rate, "weight_decay": decay} for (rate, decay), members in groups.items()]
    return torch.optim.AdamW(parameters, fused=device.type in ("cpu", "cuda"))


def optimizer_state(optimizer: Any, weights: Mapping[str, nn.Parameter]) -> Tensors:
    return {
        f"{name}:{key}": value.cpu().contiguous()
        for name, weight in weights.items()
        for key, value in optimizer.state.get(weight, {}).items()
    }


def load_optimizer_state(optimizer: Any, weights: Mapping[str, nn.Parameter], tensors: Tensors) -> None:
    numbers = {id(weight): n for n, weight in enumerate(w for group in optimizer.param_groups for w in group["params"])}
    state: dict[int, Tensors] = {}
    for full_name, tensor in tensors.items():
        name, key = full_name.split(":")
        state.setdefault(numbers[id(weights[name])], {})[key] = tensor
    optimizer.load_state_dict({**optimizer.state_dict(), "state": state})


logger = logging.getLogger(__name__)

# Reading the loss makes a TPU wait, so there it is read only this often, between steps.
TPU_REPORT_STEPS = 20
# These may change on --resume: they change no training step, or the identity holds a hash of what they name.
_FREE_KEYS = {"name", "checkpoint_steps", "keep_checkpoints", "gradient_checkpointing", "calibrate", "c_values"}
_FREE_KEYS |= {"encoder", "vectors", "corpus", "encoder_revision", "adapter_only", "keep_last_epoch"}


class Validation(NamedTuple):
    loss: float
    accuracy: float | None = None
    logits: list[list[float]] | None = None


@dataclass
class Task:
    """What the loop needs to know of the data."""

    lengths: Sequence[int]
    collate: Callable[[list[int]], dict[str, Tensor]]  # from row numbers to the model's arguments, with `labels`
    validate: Callable[[], Validation] | None
    hashes: dict[str, str]  # of the data and the starting weights, so that a change to them stops --resume
    renew: Callable[[int], Sequence[int]] | None = None  # makes an epoch's rows afresh, and gives their lengths


def _rank(epoch: dict[str, float]) -> tuple[float, float]:
    return epoch.get("validation_accuracy", 0.0), -epoch["validation_loss"]


class Loop:
    def __init__(
        self,
        accelerator: Accelerator,
        precision: str,
        model: nn.Module,
        task: Task,
        recipe: LoopRecipe,
        checkpoints: Path,
    ):
        self.accelerator, self.model, self.task, self.recipe = accelerator, model, task, recipe
        self.checkpoints = checkpoints
        self.on_tpu = accelerator.device.type == "xla"
        self.own_operations = accelerator.num_processes == 1 and has_own_operations(model, accelerator.device)
        self.in_halves = self.own_operations and can_share_threads(accelerator.device)
        model.to(accelerator.device)
        self.weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        self.cast = Autocast(model, precision, accelerator.device)
        self.scaler = torch.amp.GradScaler(accelerator.device.type, enabled=precision == "fp16")
        self.wrapped, self.optimizer = accelerator.prepare(
            self.cast, make_optimizer(self.weights, recipe, accelerator.device)
        )
        self.rates = [group["lr"] for group in self.optimizer.param_groups]
        self.batch_rows = recipe.batch_size * recipe.gradient_accumulation * accelerator.num_processes
        self.epoch_steps = math.ceil(len(task.lengths) / self.batch_rows)
        self.total = min(recipe.epochs * self.epoch_steps, recipe.max_steps or recipe.epochs * self.epoch_steps)
        settings = {key: value for key, value in asdict(recipe).items() if key not in _FREE_KEYS}
        self.identity = {**settings, **task.hashes, "processes": accelerator.num_processes}
        self.progress, self.best = Progress(), Tensors()
        self.unread_loss = torch.zeros((), device=accelerator.device)

    def resume(self) -> None:
        if found := list_checkpoints(self.checkpoints):
            self.progress, parts = load_checkpoint(found[-1], self.identity)
            self._set_weights(parts["weights"])
            self.best = parts["best"]
            load_optimizer_state(self.optimizer, self.weights, parts["optimizer"])
            if self.progress.scaler:
                self.scaler.load_state_dict(self.progress.scaler)
        steps = self.accelerator.gather(torch.tensor([self.progress.step], device=self.accelerator.device))
        if len(set(steps.tolist())) > 1:
            raise TrainingError(
                f"The machines see different checkpoints in {self.checkpoints}. They must share that folder."
            )
        note = f"Resuming after step {self.progress.step}." if found else "No checkpoint to resume from: starting anew."
        if self.accelerator.is_main_process:
            logger.info(note)

    def run(self) -> Progress:
        """Train to the end, and leave the best epoch's weights in the model."""
        self.started = time.perf_counter() - self.progress.seconds
        hidden = not self.accelerator.is_main_process
        with tqdm(
            total=self.total, initial=self.progress.step, unit="step", desc="Training", disable=hidden, mininterval=1
        ) as bar:
            while not self.progress.finished:
                self._epoch(bar)
        self._set_weights(self.best)
        self.model.eval()
        self.accelerator.free_memory()
        return self.progress

    def _epoch(self, bar: tqdm) -> None:
        progress, recipe = self.progress, self.recipe
        epoch, done = divmod(progress.step, self.epoch_steps)
        lengths = self.task.renew(epoch) if self.task.renew else self.task.lengths
        batches = epoch_batches(lengths, self.batch_rows, recipe.seed, epoch, recipe.group_by_length)
        batches = batches[: self.total - epoch * self.epoch_steps]
        self.wrapped.train()
        for number, batch in enumerate(batches[done:], start=done + 1):
            self._step(batch)
            bar.update()
            last, due = number == len(batches), progress.step % recipe.checkpoint_steps == 0
            if last or due or not self.on_tpu or number % TPU_REPORT_STEPS == 0:
                self._read_loss()
                bar.set_postfix(epoch=epoch + 1, loss=f"{progress.epoch_loss / number:.3f}", refresh=False)
                self.accelerator.log({"loss": progress.epoch_loss / number}, step=progress.step)
            if last or due:
                self._check_finite(
                    torch.stack([weight.detach().sum() for weight in self.weights.values()]).sum().item()
                )
                if last:
                    self._end_epoch(epoch + 1, number)
                self._save()

    def _loss(self, batch: list[int], rows: list[int]) -> Tensor:
        """These rows' share of the batch's loss."""
        device = self.accelerator.device
        # Every process must run every pass, and a TPU wants full ones. The rows that fill them count for nothing.
        inputs = self.task.collate(rows + batch[:1] * ((self.recipe.batch_size if self.on_tpu else 1) - len(rows)))
        inputs["labels"][len(rows) :] = IGNORED_LABEL
        share = torch.tensor(len(rows) * self.accelerator.num_processes / len(batch)).to(device)
        return self.wrapped(**{name: value.to(device) for name, value in inputs.items()}) * share

    def _step(self, batch: list[int]) -> None:
        accelerator, recipe, step = self.accelerator, self.recipe, self.progress.step
        seed = step_seed(recipe.seed, step, accelerator.process_index)
        torch.manual_seed(seed)
        if self.on_tpu:
            import torch_xla

            torch_xla.manual_seed(seed)
        passes = own_passes(batch, recipe, accelerator.process_index, accelerator.num_processes)
        for rows in passes:
            if self.in_halves and len(rows) > 1:
                loss = backward_in_halves(partial(self._loss, batch), rows, self.weights.values())
            else:
                with nullcontext() if rows is passes[-1] else accelerator.no_sync(self.wrapped):
                    with OwnOperations(draw_seed()) if self.own_operations else nullcontext():
                        loss = self._loss(batch, rows)
                    accelerator.backward(self.scaler.scale(loss))
            self.unread_loss += loss.detach()
        for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
            group["lr"] = rate * rate_factor(recipe, step, self.epoch_steps, self.total)
        self.scaler.unscale_(self.optimizer)
        accelerator.clip_grad_norm_(self.weights.values(), recipe.max_grad_norm)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        self.progress.step += 1
        if self.on_tpu:
            torch_xla.sync()

    def _read_loss(self) -> None:
        self.progress.epoch_loss += self.accelerator.reduce(self.unread_loss, "mean").item()
        self.unread_loss = torch.zeros(()).to(self.accelerator.device)
        self._check_finite(self.progress.epoch_loss)

    def _check_finite(self, value: float) -> None:
        if not math.isfinite(value):
            raise TrainingError(
                f"The loss or the weights turned NaN by step {self.progress.step}, so no model was saved. "
                "Lower --learning-rate, or try --set precision=fp32."
            )

    def _end_epoch(self, epoch: int, steps: int) -> None:
        progress = self.progress
        record = {"epoch": epoch, "step": progress.step, "train_loss": progress.epoch_loss / steps}
        progress.epoch_loss, progress.finished = 0.0, progress.step == self.total
        improved, logits = True, None
        if self.task.validate:
            self.wrapped.eval()
            with self.cast.context():
                loss, accuracy, logits = self.task.validate()
            self._check_finite(loss)
            record |= {"validation_loss": loss} | ({} if accuracy is None else {"validation_accuracy": accuracy})
            improved = self.recipe.keep_last_epoch or all(
                _rank(record) > _rank(earlier) for earlier in progress.history
            )
        if improved:
            progress.best_epoch, progress.best_logits = epoch, logits
            needed_later = self.task.validate and not progress.finished
            self.best = {name: w.detach().to("cpu", copy=True) for name, w in self.weights.items() if needed_later}
        progress.finished |= epoch - (progress.best_epoch or 0) >= self.recipe.patience
        progress.history.append(record)
        self.accelerator.log(record, step=progress.step)

    def _save(self) -> None:
        self.progress.seconds = time.perf_counter() - self.started
        self.progress.scaler = self.scaler.state_dict() or None
        if self.accelerator.is_main_process:
            parts: dict[str, Any] = {
                "weights": {name: weight.detach().cpu().contiguous() for name, weight in self.weights.items()},
                "best": self.best,
                "optimizer": {} if self.progress.finished else optimizer_state(self.optimizer, self.weights),
            }
            save_checkpoint(self.checkpoints, self.progress, self.identity, parts, self.recipe.keep_checkpoints)
        self.accelerator.wait_for_everyone()

    @torch.no_grad()
    def _set_weights(self, tensors: Tensors) -> None:
        for name, tensor in tensors.items():
            self.weights[name].copy_(tensor)
