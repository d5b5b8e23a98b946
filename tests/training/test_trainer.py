"""The training loop, on a linear model."""

from itertools import islice

import numpy as np
import pytest
import torch

from modbias import InputError
from modbias.training.distributed import DistributedContext
from modbias.training.trainer import Schedule, Trainer, prefetch


def test_the_rate_warms_up_and_follows_a_cosine():
    schedule = Schedule(100, 10, 1, learning_rate=2, max_gradient_norm=1, seed=0)
    assert [schedule.rate(step, 1) for step in (0, 50, 99)] == pytest.approx([0.4, 1, 0], abs=1e-3)


class Line:
    """Fits y = 2x. Its validation scores are given."""

    def __init__(self, scores):
        torch.manual_seed(0)
        self.model, self.scores = torch.nn.Linear(1, 1), iter(scores)

    def batches(self):
        return (np.array([step, step + 1]) for step in range(6))

    def load(self, rows):
        return torch.tensor(rows, dtype=torch.float32)[:, None]

    def losses(self, batch, done):
        yield (self.model(batch) - 2 * batch).square().mean()

    def rate_limit(self, done):
        return 1.0

    def validate(self):
        return next(self.scores), {}


def trainer(file, scores=(0, 0, 0), **options):
    task, schedule = Line(scores), Schedule(6, 2, 2, learning_rate=0.1, max_gradient_norm=1, seed=0, **options)
    return Trainer(task, torch.optim.AdamW(task.model.parameters()), schedule, DistributedContext("cpu", None), file)


def test_a_resumed_run_equals_an_unbroken_one(tmp_path):
    whole = trainer(tmp_path / "whole")
    list(whole.run())
    list(islice(trainer(tmp_path / "broken").run(), 3))
    resumed = trainer(tmp_path / "broken")
    assert len(list(resumed.run())) == 4  # from the last validation
    assert resumed.progress.losses == whole.progress.losses
    assert resumed.task.model.weight.equal(whole.task.model.weight)


def test_the_best_weights_outlast_a_break(tmp_path):
    first = trainer(tmp_path / "state", scores=[1], keep_best=True)
    list(islice(first.run(), 2))
    resumed = trainer(tmp_path / "state", keep_best=True)
    list(resumed.run())
    assert resumed.progress.step == 6 and resumed.task.model.weight.equal(first.task.model.weight)


def test_a_damaged_state_is_named(tmp_path):
    (tmp_path / "state").write_text("damaged")
    with pytest.raises(InputError, match="Delete it"):
        trainer(tmp_path / "state")


def test_loading_ahead_keeps_the_order():
    assert list(prefetch(abs, range(0, -20, -1), torch.device("meta"))) == list(range(20))
