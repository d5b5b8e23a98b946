"""The training loop, on a linear model."""

import pytest

from modbias.training.trainer import Schedule


def test_the_rate_warms_up_and_follows_a_cosine():
    schedule = Schedule(100, 10, 1, learning_rate=2, max_gradient_norm=1, seed=0)
    assert [schedule.rate(step, 1) for step in (0, 50, 99)] == pytest.approx([0.4, 1, 0], abs=1e-3)
