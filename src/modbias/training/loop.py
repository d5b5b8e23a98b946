"""The loop. Order and randomness follow from the seed and the step, so a resumed run equals an unbroken one."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any, Protocol, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from modbias.errors import InputError
from modbias.storage import seeded
from modbias.training.crew import Crew
from modbias.training.curve import Point
from modbias.training.state import Progress, State, copied, load_state, save_state

T = TypeVar("T")
Indices = NDArray[np.int64]

WARM_UP = 0.05
SECONDS_BETWEEN_SAVES = 600  # as well as after each epoch
BATCHES_AHEAD = 4


class Task(Protocol):
    @property
    def model(self) -> torch.nn.Module: ...

    def __len__(self) -> int:
        """The number of training examples."""

    def load(self, rows: Indices) -> Any:
        """A batch on its device. Several threads may call it at once."""

    def losses(self, batch: Any, done: float) -> Iterator[torch.Tensor]:
        """The weights are updated after each loss. `done` is the share of the schedule that has passed."""

    def rate_limit(self, done: float) -> float:
        """The highest learning rate that is allowed, as a share of the peak."""

    def validate(self) -> float: ...


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch_size: int  # over all processes
    learning_rate: float
    cosine: bool
    max_gradient_norm: float
    keep_best: bool
    seed: int

    def steps_per_epoch(self, examples: int) -> int:
        return math.ceil(examples / self.batch_size)

    def batches(self, examples: int) -> Iterator[Indices]:
        for epoch in range(self.epochs):
            order = np.random.default_rng(seeded(self.seed, "order", epoch).getrandbits(64)).permutation(examples)
            yield from np.array_split(order, self.steps_per_epoch(examples))

    def rate(self, step: int, steps: int, limit: float) -> float:
        shape = min(1, (step + 1) / (WARM_UP * steps)) * (1 + math.cos(math.pi * step / steps)) / 2
        return self.learning_rate * min(limit, shape if self.cosine else 1)


class Trainer:
    def __init__(self, task: Task, optimizer: torch.optim.Optimizer, schedule: Schedule, crew: Crew, file: Path):
        self.task, self.schedule, self.crew, self.file = task, schedule, crew, file
        self.optimizer = crew.accelerator.prepare_optimizer(optimizer)
        self.parameters = [each for group in optimizer.param_groups for each in group["params"]]
        self.per_epoch = schedule.steps_per_epoch(len(task))
        self.steps = self.per_epoch * schedule.epochs
        if len(task) // self.per_epoch < crew.size:
            raise InputError(f"A batch is too small to share among {crew.size} processes. Raise --batch-size.")
        self.progress, self.best = Progress(), dict[str, torch.Tensor]()
        if state := crew.on_main(lambda: load_state(file)):
            self._restore(state)

    def run(self) -> Iterator[None]:
        """Yields after each step that is left. At the end the model holds the chosen weights."""
        left = islice(self.schedule.batches(len(self.task)), self.progress.step, None)
        own_rows = (rows[self.crew.rank :: self.crew.size] for rows in left)
        saved = last = time.perf_counter()
        for batch in loaded(self.task.load, own_rows, self.crew.device):
            self.step(batch)
            if ends_epoch := self.progress.step % self.per_epoch == 0:
                self._end_epoch()
            self.progress.seconds += (now := time.perf_counter()) - last
            last = now
            if self.crew.rank == 0 and (ends_epoch or now - saved > SECONDS_BETWEEN_SAVES):
                self._save()
                saved = now
            yield
        self.task.model.load_state_dict(self.best, strict=False)
        self.crew.accelerator.free_memory()

    def step(self, batch: Any) -> None:
        accelerator, step = self.crew.accelerator, self.progress.step
        torch.manual_seed(seeded(self.schedule.seed, step, self.crew.rank).getrandbits(63))
        for group in self.optimizer.param_groups:
            group["lr"] = self.schedule.rate(step, self.steps, self.task.rate_limit(step / self.steps))
        self.task.model.train()
        losses, total = self.task.losses(batch, step / self.steps), 0.0
        while True:
            with accelerator.autocast():
                if (loss := next(losses, None)) is None:
                    break
            if not math.isfinite(total := total + self.crew.average(loss)):
                raise InputError(
                    f"The loss stopped being finite at step {step + 1:,}. Check that the inputs are finite, "
                    "or lower --learning-rate, and train into another folder."
                )
            accelerator.backward(loss)
            self.crew.average_gradients(self.parameters)
            accelerator.clip_grad_norm_(self.parameters, self.schedule.max_gradient_norm)
            self.optimizer.step()
            self.optimizer.zero_grad()
        self.progress.losses.append(total)
        self.progress.step += 1

    def _end_epoch(self) -> None:
        curve, score = self.progress.curve, self.crew.on_main(self.task.validate)
        if self.schedule.keep_best and all(score > point.validation for point in curve):
            self.best = copied(self.task.model.state_dict())
        curve.append(Point(epoch=len(curve) + 1, loss=fmean(self.progress.losses), validation=score))
        self.progress.losses = []

    def _save(self) -> None:
        self.progress.scaler = scaler.state_dict() if (scaler := self.crew.accelerator.scaler) else {}
        moments = self.optimizer.state_dict()["state"]
        save_state(self.file, State(self.progress, self.task.model.state_dict(), self.best, moments))

    def _restore(self, state: State) -> None:
        self.progress, self.best = state.progress, state.best
        self.task.model.load_state_dict(state.weights)
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state.moments})
        if (scaler := self.crew.accelerator.scaler) and state.progress.scaler:
            scaler.load_state_dict(state.progress.scaler)


def loaded(load: Callable[[Indices], T], batches: Iterable[Indices], device: torch.device) -> Iterator[T]:
    """Beside an accelerator, batches load ahead. On a CPU that would only take cores from the model."""
    if device.type == "cpu":
        yield from map(load, batches)
        return
    with ThreadPoolExecutor(BATCHES_AHEAD) as threads:
        ahead: deque[Future[T]] = deque()
        for rows in batches:
            ahead.append(threads.submit(load, rows))
            if len(ahead) > BATCHES_AHEAD:
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)
