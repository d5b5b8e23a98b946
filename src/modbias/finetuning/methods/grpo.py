"""Group Relative Policy Optimization (Shao et al. 2024), with one update for each batch of rollouts."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import cycle, islice
from random import Random
from statistics import fmean
from string import ascii_uppercase as LETTERS
from typing import NamedTuple

import torch
from torch import Tensor

from modbias.data.sampling import Sample
from modbias.finetuning.data import PreparedData
from modbias.finetuning.encoding import EncodingCache
from modbias.finetuning.examples import ExampleBuilder, TrainingExample
from modbias.finetuning.methods.sft import MOST_STEPS_BETWEEN_VALIDATIONS, Batch, SFTTask
from modbias.finetuning.model import TrainableModel
from modbias.models.hf.passes import EncodedExample
from modbias.models.parsing.answers import parse_answer
from modbias.training.distributed import DistributedContext
from modbias.training.trainer import Schedule
from modbias.utils.storage import seeded

FOLLOW_UP = "Does the caption match what is shown? Answer yes or no."
FITS = {"matching": "yes", "conflicting": "no"}

REPLY_TOKENS = 2  # a word, and the stop

Forward = Callable[[list[EncodedExample]], list[Tensor]]  # a model's logits for each example

GROUP_SIZE = 8  # rollouts for each prompt
KL_WEIGHT = 0.04
LEAST_SPREAD = 1e-4  # added to a group's standard deviation

Rewards = dict[str, list[float]]


class SampledReply(NamedTuple):
    text: str
    stopped: bool


Replies = tuple[SampledReply, SampledReply]


def right_answer(example: TrainingExample, replies: Replies) -> float | None:
    """In a conflict, the share of trust in the side that was chosen."""
    chosen = parse_answer(replies[0].text, example.prompt.options)
    return 0.0 if chosen is None else example.shares[chosen]


def noticed_conflict(example: TrainingExample, replies: Replies) -> float | None:
    """Only for items that come with both a true and a false caption, so that a fixed reply earns half."""
    if not example.sample.item.takes_conflict:
        return None
    return float(re.findall(r"\w+", replies[1].text.casefold()) == [FITS[example.kind]])


def kept_format(example: TrainingExample, replies: Replies) -> float | None:
    """Half for an option's letter and nothing more, and half for yes or no and nothing more."""
    letter, verdict = (reply.text.strip() if reply.stopped else None for reply in replies)
    is_letter = letter in list(LETTERS[: len(example.prompt.options)])
    return (is_letter + (str(verdict).casefold() in FITS.values())) / 2


REWARDS: dict[str, Callable[[TrainingExample, Replies], float | None]] = {
    "answer": right_answer,
    "noticing": noticed_conflict,
    "format": kept_format,
}


@dataclass
class Rollout:
    example: TrainingExample
    prompt: EncodedExample
    tokens: list[int] = field(default_factory=list)  # after the prompt
    own: list[int] = field(default_factory=list)  # the places of those that the model chose
    replies: list[SampledReply] = field(default_factory=list)

    def reward(self, name: str) -> float | None:
        return REWARDS[name](self.example, (self.replies[0], self.replies[1]))


def sample_rollouts(
    model: TrainableModel, examples: Sequence[TrainingExample], prompts: Sequence[EncodedExample], count: int
) -> list[Rollout]:
    """`count` for each example, next to each other."""
    talks = [Rollout(example, prompt) for example, prompt in zip(examples, prompts, strict=True) for _ in range(count)]
    end_of_turn, *follow_up = model.runner.chat.follow_up(FOLLOW_UP)
    stops = {end_of_turn, model.runner.chat.processor.tokenizer.eos_token_id}
    _reply(model, talks, stops)
    for rollout in talks:
        rollout.tokens += follow_up if rollout.replies[0].stopped else [end_of_turn, *follow_up]
    _reply(model, talks, stops)
    return talks


def log_probabilities(forward: Forward, talks: Sequence[Rollout]) -> list[Tensor]:
    """For each rollout, return the log-probabilities of the tokens that the model chose."""
    rows = _next_tokens(forward, talks, [rollout.own for rollout in talks])
    chosen = [[rollout.tokens[place] for place in rollout.own] for rollout in talks]
    return [row[range(len(tokens)), tokens] for row, tokens in zip(rows, chosen, strict=True)]


def _reply(model: TrainableModel, talks: list[Rollout], stops: set[int]) -> None:
    tokenizer = model.runner.chat.processor.tokenizer
    starts, speaking = [len(rollout.tokens) for rollout in talks], talks
    for _ in range(REPLY_TOKENS):
        with torch.no_grad():
            rows = torch.cat(_next_tokens(model, speaking, [[len(rollout.tokens)] for rollout in speaking]))
        # Broken weights are reported by the loss.
        for rollout, token in zip(speaking, rows.exp().nan_to_num(1.0).multinomial(1)[:, 0].tolist(), strict=True):
            rollout.own.append(len(rollout.tokens))
            rollout.tokens.append(token)
        if not (speaking := [rollout for rollout in speaking if rollout.tokens[-1] not in stops]):
            break
    for rollout, start in zip(talks, starts, strict=True):
        stopped = rollout.tokens[-1] in stops
        rollout.replies.append(
            SampledReply(tokenizer.decode(rollout.tokens[start : len(rollout.tokens) - stopped]), stopped)
        )


def _next_tokens(forward: Forward, talks: Sequence[Rollout], places: Sequence[list[int]]) -> list[Tensor]:
    """For each talk, the log-probabilities of every token at the given places. Equal talks are run once."""
    names, distinct = [], {}
    for rollout, wanted in zip(talks, places, strict=True):
        fed = rollout.tokens[: wanted[-1]]
        names.append(name := (id(rollout.prompt), tuple(fed), tuple(wanted)))
        distinct[name] = rollout.prompt._replace(reading=replace(rollout.prompt.reading, answer=fed, rows=wanted))
    logits = forward(list(distinct.values()))
    found = {name: each.float().log_softmax(-1) for name, each in zip(distinct, logits, strict=True)}
    return [found[name] for name in names]


class GRPOTask(SFTTask):
    """Learning from rewards. Each item gives one prompt with a true caption and one with a false one."""

    def __init__(
        self, model: TrainableModel, data: PreparedData, encodings: EncodingCache, distributed: DistributedContext
    ) -> None:
        super().__init__(model, data, encodings, distributed)
        start = {name: each.detach().clone() for name, each in model.named_parameters() if each.requires_grad}
        self.reference = partial(torch.func.functional_call, model, start)  # the model as it is now

    @property
    def schedule(self) -> Schedule:
        between = min(self.split.steps, MOST_STEPS_BETWEEN_VALIDATIONS)
        return replace(super().schedule, steps_per_validation=between, validates_first=True)

    def turn(self, sample: Sample, random: Random) -> list[TrainingExample]:
        return _both_ways(self.builder, sample, random)

    def losses(self, batch: Batch, done: float) -> Iterator[Tensor]:
        """Yield the share of the reward that was missed, with the gradient of GRPO's loss, which stays near 0."""
        rollouts = sample_rollouts(self.model, *batch, GROUP_SIZE)
        loss = self.loss(rollouts)
        yield loss - loss.detach() + 1 - fmean(map(fmean, _rewards(rollouts).values()))

    def loss(self, rollouts: Sequence[Rollout]) -> Tensor:
        with torch.no_grad():
            reference = log_probabilities(self.reference, rollouts)
        torch.clear_autocast_cache()  # it holds weights that were cast without their gradients
        rewards = [sum(rollout.reward(name) or 0.0 for name in REWARDS) for rollout in rollouts]
        return grpo_loss(log_probabilities(self.model, rollouts), reference, torch.tensor(rewards).view(-1, GROUP_SIZE))

    def validate(self) -> tuple[float, dict[str, float]]:
        score, details = super().validate()
        torch.manual_seed(seeded(self.settings.seed, "rewards").getrandbits(63))
        rewards: Rewards = defaultdict(list)
        for sample in self.split.validated:
            examples = _both_ways(self.validation_builder, sample, seeded(self.settings.seed, "rewards", sample.id))
            with self.distributed.autocast():
                for name, given in _rewards(sample_rollouts(self.model, *self.loaded(examples), GROUP_SIZE)).items():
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


def _both_ways(builder: ExampleBuilder, sample: Sample, random: Random) -> list[TrainingExample]:
    """Write an item's two prompts. A pair without a conflict has one, which comes twice so that it weighs the same."""
    return list(islice(cycle(builder.examples(sample, list(FITS), random)), len(FITS)))


def _rewards(rollouts: list[Rollout]) -> Rewards:
    given = {name: [reward for each in rollouts if (reward := each.reward(name)) is not None] for name in REWARDS}
    return {name: rewards for name, rewards in given.items() if rewards}
