"""Steering a model towards the trust that was asked for."""

from random import Random
from statistics import fmean

import pytest
import torch

from modbias.finetuning.methods.steering import Steering
from modbias.training.distributed import DistributedContext
from tests.finetuning.helpers import examples_by_kind, sample, targets

SAMPLES = [sample(n, label=f"label {n}", caption=f"label {n}") for n in range(6)]


@pytest.mark.parametrize("trust", [0.3, 0.5, 0.8])
@pytest.mark.parametrize("habit", [-0.15, 0.25])
def test_a_model_with_a_habit_comes_to_follow_the_media_as_often_as_asked(trust, habit):
    example = examples_by_kind(SAMPLES, 0, trust=trust)["conflicting"]
    random, distributed = Random(0), DistributedContext("cpu", None)
    steering, options = Steering(trust, 1), example.prompt.options
    follows, history = 0.5, []
    for _ in range(2000):
        follows += (targets(steering.retarget(example)).get("label 0", 0) + habit - follows) / 15
        steering.observe(example, options.index("label 0" if random.random() < follows else example.prompt.caption))
        steering.update(distributed)
        history.append(follows)
    assert fmean(history[500:]) == pytest.approx(trust, abs=0.04)


def test_only_a_conflict_that_one_side_won_moves_the_target():
    examples, steering = examples_by_kind(SAMPLES, 0, trust="even"), Steering(0.5, 1)
    conflict = examples.pop("conflicting")
    steering.observe(conflict, conflict.shares.index(0))
    for example in examples.values():
        steering.observe(example, example.shares.index(1))
    steering.update(DistributedContext("cpu", None))
    assert steering.target == 0.5
    steering.target = torch.tensor(0.25)
    assert targets(steering.retarget(conflict)) == {"label 0": 0.25, conflict.prompt.caption: 0.75}
    assert all(steering.retarget(example) == example for example in examples.values())


@pytest.mark.parametrize("trust", ["media", "caption"])
def test_whole_trust_is_not_steered(trust):
    conflict, steering = examples_by_kind(SAMPLES, 0, trust=trust)["conflicting"], Steering(0.5, 1)
    assert steering.retarget(conflict) == conflict


@pytest.mark.slow
def test_training_is_steered(train, monkeypatch):
    steered = train(out="steered", trust="even", steps=6).record.losses
    monkeypatch.setattr(Steering, "update", lambda *_: None)
    fixed = train(out="fixed", trust="even", steps=6).record.losses
    assert steered[0] == fixed[0]
    assert steered[1:] != fixed[1:]


@pytest.mark.slow
def test_a_target_that_ends_at_its_limit_is_noted(train, monkeypatch):
    assert "Train it for longer" not in repr(train(out="free", trust="even"))
    monkeypatch.setattr(Steering, "update", lambda steering, distributed: steering.target.zero_())
    assert "followed the picture more often" in repr(train(trust="even"))
