"""Group Relative Policy Optimization (Shao et al. 2024), with one update for each batch of rollouts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from random import Random
from statistics import fmean

import torch
from torch import Tensor

from modbias.data.sampling import Sample
from modbias.finetuning.data import PreparedData
from modbias.finetuning.encoding import Encodings
from modbias.finetuning.examples import Example, ExampleBuilder
from modbias.finetuning.methods.rewards import FITS, REWARDS
from modbias.finetuning.methods.rollouts import Rollout, log_probabilities, sample_rollouts
from modbias.finetuning.methods.sft import MOST_STEPS_BETWEEN_VALIDATIONS, Batch, SFTTask
from modbias.finetuning.model import TrainableModel
from modbias.training.distributed import DistributedContext
from modbias.training.trainer import Schedule
from modbias.utils.storage import seeded

GROUP = 8  # rollouts for each prompt
KL_WEIGHT = 0.04
LEAST_SPREAD = 1e-4  # added to a group's standard deviation

Rewards = dict[str, list[float]]


class GRPOTask(SFTTask):
    """Learning from rewards. Each item gives one prompt with a true caption and one with a false one."""

    def __init__(
        self, model: TrainableModel, data: PreparedData, encodings: Encodings, distributed: DistributedContext
    ) -> None:
        super().__init__(model, data, encodings, distributed)
        start = {name: each.detach().clone() for name, each in model.named_parameters() if each.requires_grad}
        self.reference = partial(torch.func.functional_call, model, start)  # the model as it is now

    @property
    def schedule(self) -> Schedule:
        between = min(self.split.steps, MOST_STEPS_BETWEEN_VALIDATIONS)
        return replace(super().schedule, steps_per_validation=between, validates_first=True)

    def turn(self, sample: Sample, random: Random) -> list[Example]:
        return _both_ways(self.writer, sample, random)

    def losses(self, batch: Batch, done: float) -> Iterator[Tensor]:
        """Yield the share of the reward that was missed, with the gradient of GRPO's loss, which stays near 0."""
        rollouts = sample_rollouts(self.model, *batch, GROUP)
        loss = self.loss(rollouts)
        yield loss - loss.detach() + 1 - fmean(map(fmean, _rewards(rollouts).values()))

    def loss(self, rollouts: Sequence[Rollout]) -> Tensor:
        with torch.no_grad():
            reference = log_probabilities(self.reference, rollouts)
        torch.clear_autocast_cache()  # it holds weights that were cast without their gradients
        rewards = [sum(rollout.reward(name) or 0.0 for name in REWARDS) for rollout in rollouts]
        return grpo_loss(log_probabilities(self.model, rollouts), reference, torch.tensor(rewards).view(-1, GROUP))

    def validate(self) -> tuple[float, dict[str, float]]:
        score, details = super().validate()
        torch.manual_seed(seeded(self.settings.seed, "rewards").getrandbits(63))
        rewards: Rewards = defaultdict(list)
        for sample in self.split.examined:
            examples = _both_ways(self.examiner, sample, seeded(self.settings.seed, "rewards", sample.id))
            with self.distributed.autocast():
                for name, given in _rewards(sample_rollouts(self.model, *self.loaded(examples), GROUP)).items():
                    rewards[name] += given
        return score, details | {f"reward for {name}": fmean(given) for name, given in rewards.items()}


def grpo_loss(policy: Sequence[Tensor], reference: Sequence[Tensor], rewards: Tensor) -> Tensor:
    """Return GRPO's loss for rollouts that the policy has just sampled.

    The importance ratio is then 1, so nothing is clipped, and it serves only to carry the gradient.

    Args:
        policy: For each rollout, the log-probabilities of the tokens that the model chose.
        reference: The same, under the model that training started from.
        rewards: A row for each prompt, and a column for each of its rollouts.
    """
    centred = (rewards.double() - rewards.double().mean(1, keepdim=True)).float()  # so that equal rewards give 0
    advantages = centred / (centred.std(1, keepdim=True) + LEAST_SPREAD)
    losses = []
    for now, start, advantage in zip(policy, reference, advantages.flatten().tolist(), strict=True):
        divergence = (start - now).exp() - (start - now) - 1  # an estimate of the KL divergence
        losses.append(((now - now.detach()).exp() * (KL_WEIGHT * divergence - advantage)).mean())
    return torch.stack(losses).mean()


def _both_ways(builder: ExampleBuilder, sample: Sample, random: Random) -> list[Example]:
    """Write an item's two prompts. A pair without a conflict has one, which comes twice so that it weighs the same."""
    return list(islice(cycle(builder.examples(sample, list(FITS), random)), len(FITS)))


def _rewards(rollouts: list[Rollout]) -> Rewards:
    given = {name: [reward for each in rollouts if (reward := each.reward(name)) is not None] for name in REWARDS}
    return {name: rewards for name, rewards in given.items() if rewards}
