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
from modbias.finetuning.encoding import Encodings
from modbias.finetuning.examples import Example, ExampleBuilder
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

GROUP = 8  # rollouts for each prompt
KL_WEIGHT = 0.04
LEAST_SPREAD = 1e-4  # added to a group's standard deviation

Rewards = dict[str, list[float]]


class Reply(NamedTuple):
    text: str
    stopped: bool


Replies = tuple[Reply, Reply]


def right_answer(example: Example, replies: Replies) -> float | None:
    """In a conflict, the share of trust in the side that was chosen."""
    chosen = parse_answer(replies[0].text, example.prompt.options)
    return 0.0 if chosen is None else example.shares[chosen]


def noticed_conflict(example: Example, replies: Replies) -> float | None:
    """Only for items that come with both a true and a false caption, so that a fixed reply earns half."""
    if not example.sample.item.takes_conflict:
        return None
    return float(re.findall(r"\w+", replies[1].text.casefold()) == [FITS[example.kind]])


def kept_format(example: Example, replies: Replies) -> float | None:
    """Half for an option's letter and nothing more, and half for yes or no and nothing more."""
    letter, verdict = (reply.text.strip() if reply.stopped else None for reply in replies)
    is_letter = letter in list(LETTERS[: len(example.prompt.options)])
    return (is_letter + (str(verdict).casefold() in FITS.values())) / 2


REWARDS: dict[str, Callable[[Example, Replies], float | None]] = {
    "answer": right_answer,
    "noticing": noticed_conflict,
    "format": kept_format,
}


@dataclass
class Rollout:
    example: Example
    prompt: EncodedExample
    tokens: list[int] = field(default_factory=list)  # after the prompt
    own: list[int] = field(default_factory=list)  # the places of those that the model chose
    replies: list[Reply] = field(default_factory=list)

    def reward(self, name: str) -> float | None:
        return REWARDS[name](self.example, (self.replies[0], self.replies[1]))


def sample_rollouts(
    learner: TrainableModel, examples: Sequence[Example], prompts: Sequence[EncodedExample], count: int
) -> list[Rollout]:
    """`count` for each example, next to each other."""
    talks = [Rollout(example, prompt) for example, prompt in zip(examples, prompts, strict=True) for _ in range(count)]
    end_of_turn, *follow_up = learner.runner.chat.follow_up(FOLLOW_UP)
    stops = {end_of_turn, learner.runner.chat.processor.tokenizer.eos_token_id}
    _reply(learner, talks, stops)
    for talk in talks:
        talk.tokens += follow_up if talk.replies[0].stopped else [end_of_turn, *follow_up]
    _reply(learner, talks, stops)
    return talks


def log_probabilities(forward: Forward, talks: Sequence[Rollout]) -> list[Tensor]:
    """For each rollout, return the log-probabilities of the tokens that the model chose."""
    rows = _next_tokens(forward, talks, [talk.own for talk in talks])
    chosen = [[talk.tokens[place] for place in talk.own] for talk in talks]
    return [row[range(len(tokens)), tokens] for row, tokens in zip(rows, chosen, strict=True)]


def _reply(learner: TrainableModel, talks: list[Rollout], stops: set[int]) -> None:
    tokenizer = learner.runner.chat.processor.tokenizer
    starts, speaking = [len(talk.tokens) for talk in talks], talks
    for _ in range(REPLY_TOKENS):
        with torch.no_grad():
            rows = torch.cat(_next_tokens(learner, speaking, [[len(talk.tokens)] for talk in speaking]))
        # Broken weights are reported by the loss.
        for talk, token in zip(speaking, rows.exp().nan_to_num(1.0).multinomial(1)[:, 0].tolist(), strict=True):
            talk.own.append(len(talk.tokens))
            talk.tokens.append(token)
        if not (speaking := [talk for talk in speaking if talk.tokens[-1] not in stops]):
            break
    for talk, start in zip(talks, starts, strict=True):
        stopped = talk.tokens[-1] in stops
        talk.replies.append(Reply(tokenizer.decode(talk.tokens[start : len(talk.tokens) - stopped]), stopped))


def _next_tokens(forward: Forward, talks: Sequence[Rollout], places: Sequence[list[int]]) -> list[Tensor]:
    """For each talk, the log-probabilities of every token at the given places. Equal talks are run once."""
    names, distinct = [], {}
    for talk, wanted in zip(talks, places, strict=True):
        fed = talk.tokens[: wanted[-1]]
        names.append(name := (id(talk.prompt), tuple(fed), tuple(wanted)))
        distinct[name] = talk.prompt._replace(reading=replace(talk.prompt.reading, answer=fed, rows=wanted))
    logits = forward(list(distinct.values()))
    found = {name: each.float().log_softmax(-1) for name, each in zip(distinct, logits, strict=True)}
    return [found[name] for name in names]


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
