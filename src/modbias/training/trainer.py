"""The training loop. Order and randomness follow from seed and step, so a resumed run equals an unbroken one."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any, Protocol, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch.optim import Optimizer

from modbias.data.sampling import ProgressFn
from modbias.training.checkpoints import (
    TrainerState,
    Weights,
    copied,
    dump_checkpoint,
    load_checkpoint,
)
from modbias.training.distributed import DistributedContext
from modbias.training.record import Point
from modbias.utils.errors import InputError
from modbias.utils.storage import seeded, write_atomically
from modbias.utils.threads import map_ahead

T = TypeVar("T")
Indices = NDArray[np.int64]

WARM_UP = 0.05
SECONDS_BETWEEN_SAVES = 120  # as well as at each validation
BATCHES_AHEAD = 4


class Diverged(InputError):
    """The loss or a gradient stopped being finite. The saved state is from before that."""

    def __init__(self, step: int, dtype: str, has_learnt: bool) -> None:
        if dtype == "float16":
            advice = "The range of float16 may be too small. Use --dtype bfloat16 or float32"
        elif has_learnt:
            advice = "Check that the inputs are finite, or lower --learning-rate"
        else:
            advice = "Check that the inputs and the starting weights are finite"
        super().__init__(f"The loss stopped being finite at step {step:,}. {advice}, and train into another folder.")


class Task(Protocol):
    """What a `Trainer` trains: a model with its data, loss and validation."""

    @property
    def model(self) -> torch.nn.Module: ...

    def batches(self) -> Iterator[Indices]:
        """Yield the rows of each step, over all processes."""

    def load(self, rows: Indices) -> Any:
        """Load a batch onto its device. Several threads may call it at once."""

    def losses(self, batch: Any, done: float) -> Iterator[torch.Tensor]:
        """Yield losses, each followed by an update. `done` is the share of the schedule that has passed."""

    def rate_limit(self, done: float) -> float:
        """Return the highest learning rate that is allowed, as a share of the peak."""

    def validate(self) -> tuple[float, dict[str, float]]:
        """Return a score, of which more is better, and any other figures to record."""


@dataclass(frozen=True)
class Schedule:
    """A run's length, its learning rates, and when it validates."""

    steps: int
    steps_per_validation: int
    smallest_batch: int  # the fewest rows that the processes must share
    learning_rate: float
    max_gradient_norm: float
    seed: int
    cosine: bool = True
    keep_best: bool = False
    validates_first: bool = False  # before the first step too
    accumulation: int = 1  # the passes among which a process divides its share of a step

    def rate(self, step: int, limit: float) -> float:
        shape = min(1, (step + 1) / (WARM_UP * self.steps)) * (1 + math.cos(math.pi * step / self.steps)) / 2
        return self.learning_rate * min(limit, shape if self.cosine else 1)


class Trainer:
    """Trains a task on a schedule, saving its state in `file` and resuming from it.

    A parameter group of the optimiser may hold `rate_share`, by which its learning rate is multiplied.
    """

    def __init__(
        self, task: Task, optimizer: Optimizer, schedule: Schedule, distributed: DistributedContext, file: Path
    ) -> None:
        if schedule.smallest_batch < distributed.size:
            raise InputError(f"A batch is too small to share among {distributed.size} processes. Raise --batch-size.")
        self.task, self.optimizer, self.schedule = task, optimizer, schedule
        self.distributed, self.file = distributed, file
        self.scaler = torch.GradScaler(distributed.device.type, enabled=distributed.dtype == "float16")
        self.parameters = [each for group in optimizer.param_groups for each in group["params"]]
        self.progress, self.best = TrainerState(), Weights()
        self.restore()

    @property
    def steps_left(self) -> int:
        return self.schedule.steps - self.progress.step

    def fit(self, track: ProgressFn, title: str) -> TrainerState:
        """Run to the end behind a progress bar."""
        for _ in track(self.run(), self.steps_left, title):
            pass
        return self.progress

    def run(self) -> Iterator[None]:
        """Train, yielding after each step. At the end the model holds the last weights or, if kept, the best."""
        left = islice(self.task.batches(), self.progress.step, None)
        own_rows = (rows[self.distributed.rank :: self.distributed.size] for rows in left)
        saved = last = time.perf_counter()
        unproven = b""  # a checkpoint is good once its weights have given a finite loss
        if self.schedule.validates_first and not self.progress.curve:
            self.validate()
        for parts in prefetch(self.load, own_rows, self.distributed.device):
            self.step(parts)
            validates = self.progress.step % self.schedule.steps_per_validation == 0 or not self.steps_left
            if validates:
                self.validate()
            now = time.perf_counter()
            self.progress.seconds += now - last
            last = now
            if self.distributed.rank == 0:
                if validates or unproven:
                    write_atomically(self.file, self._checkpoint() if validates else unproven)
                unproven = self._checkpoint() if not validates and now - saved > SECONDS_BETWEEN_SAVES else b""
                saved = now if validates or unproven else saved
            yield
        self.task.model.load_state_dict(self.best, strict=False)
        torch.cuda.empty_cache()

    def load(self, rows: Indices) -> list[Any]:
        return [self.task.load(part) for part in np.array_split(rows, self.schedule.accumulation)]

    def step(self, parts: list[Any]) -> None:
        """Take one step on a batch, given as the parts over which its gradient is accumulated."""
        step, done = self.progress.step, self.progress.step / self.schedule.steps
        torch.manual_seed(seeded(self.schedule.seed, step, self.distributed.rank).getrandbits(63))
        for group in self.optimizer.param_groups:
            group["lr"] = group.get("rate_share", 1) * self.schedule.rate(step, self.task.rate_limit(done))
        self.task.model.train()
        losses, total = [self.task.losses(part, done) for part in parts], 0.0
        while (loss := self._accumulate(losses)) is not None:
            total += self.distributed.average(loss)
            self.distributed.average_gradients(self.parameters)
            self.scaler.unscale_(self.optimizer)
            norm = torch.nn.utils.clip_grad_norm_(self.parameters, self.schedule.max_gradient_norm)
            # In float16 an overflow is expected now and then: the scaler skips the update, and halves its scale.
            if not math.isfinite(total) or not (norm.isfinite() or self.scaler.get_scale() > 1):
                raise Diverged(step + 1, self.distributed.dtype, step > 0)
            self.scaler.step(self.optimizer)
            self.scaler.update()
            self.optimizer.zero_grad()
        self.progress.losses.append(total)
        self.progress.step += 1

    def validate(self) -> None:
        curve, (score, details) = self.progress.curve, self.distributed.on_main(self.task.validate)
        if not math.isfinite(score):
            raise Diverged(self.progress.step, self.distributed.dtype, self.progress.step > 0)
        if self.schedule.keep_best and all(score > point.validation for point in curve):
            self.best = copied(self._weights())
        recent = self.progress.losses[curve[-1].step if curve else 0 :]
        loss = fmean(recent) if recent else None
        curve.append(Point(step=self.progress.step, loss=loss, validation=score, details=details))

    def restore(self) -> bool:
        """Go back to the saved state, if there is one."""
        if not self.distributed.on_main(self.file.exists):
            return False
        self.progress, groups = self.distributed.on_main(lambda: load_checkpoint(self.file))
        self.task.model.load_state_dict(self.task.model.state_dict() | groups.pop("weights"))
        self.best = groups.pop("best", {})
        moments = {int(parameter): group for parameter, group in groups.items()}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
        if self.progress.scaler:
            self.scaler.load_state_dict(self.progress.scaler)
        return True

    def _accumulate(self, losses: list[Iterator[torch.Tensor]]) -> torch.Tensor | None:
        """Backpropagate each part's next loss, holding one graph at a time, and return their mean."""
        shares = []
        for part in losses:
            with self.distributed.autocast():
                if (loss := next(part, None)) is None:
                    return None
            torch.autograd.backward(self.scaler.scale(loss / len(losses)))
            shares.append(loss.detach())
        return torch.stack(shares).mean()

    def _weights(self) -> Weights:
        model = self.task.model
        frozen = {name for name, each in model.named_parameters(remove_duplicate=False) if not each.requires_grad}
        return {name: tensor for name, tensor in model.state_dict().items() if name not in frozen}

    def _checkpoint(self) -> bytes:
        self.progress.scaler = self.scaler.state_dict()
        moments = {str(parameter): group for parameter, group in self.optimizer.state_dict()["state"].items()}
        return dump_checkpoint(self.progress, {"weights": self._weights(), "best": self.best, **moments})


def prefetch(load: Callable[[Indices], T], batches: Iterable[Indices], device: torch.device) -> Iterator[T]:
    """Load batches in order: ahead of time for an accelerator, but not on a CPU, whose cores the model needs."""
    return map(load, batches) if device.type == "cpu" else map_ahead(load, batches, BATCHES_AHEAD)
