"""Group Relative Policy Optimization (Shao et al. 2024), with one update for each batch of rollouts.

In a rollout the model answers the question, and is then asked whether the caption fits. Rollouts go through the
trainable model's own pass, so media is never encoded again, and what they share is run once.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import cycle, islice
from random import Random
from statistics import fmean
from string import ascii_uppercase as LETTERS
from typing import Any, NamedTuple

import torch
from torch import Tensor

from modbias.data.sampling import Sample
from modbias.finetuning.examples import ExampleBuilder, TrainingExample
from modbias.finetuning.methods.sft import MOST_STEPS_BETWEEN_VALIDATIONS, Batch, SFTTask
from modbias.finetuning.model import TrainableModel
from modbias.models.hf.passes import EncodedExample
from modbias.models.parsing.answers import parse_answer
from modbias.utils.storage import seeded

FOLLOW_UP = "Does the caption match what is shown? Answer yes or no."
FITS = {"matching": "yes", "conflicting": "no"}
REPLY_TOKENS = 2  # a word, and the stop
GROUP_SIZE = 8  # rollouts for each prompt
KL_WEIGHT = 0.04
LEAST_SPREAD = 1e-4  # added to a group's standard deviation

Forward = Callable[[list[EncodedExample]], list[Tensor]]  # a model's logits for each example


class SampledReply(NamedTuple):
    text: str
    stopped: bool  # by itself, within `REPLY_TOKENS`


@dataclass
class Rollout:
    """A sampled conversation: the reply to an example's question, then the reply to `FOLLOW_UP`."""

    example: TrainingExample
    prompt: EncodedExample
    tokens: list[int] = field(default_factory=list)  # after the prompt
    sampled: list[int] = field(default_factory=list)  # the positions of those that the model chose
    replies: list[SampledReply] = field(default_factory=list)


def answer_reward(rollout: Rollout) -> float:
    """Reward the right answer or, in a conflict, the chosen side's share of trust."""
    chosen = parse_answer(rollout.replies[0].text, rollout.example.prompt.options)
    return 0.0 if chosen is None else rollout.example.shares[chosen]


def noticing_reward(rollout: Rollout) -> float | None:
    """Reward saying whether the caption fits, on items with a true and a false one, so a fixed reply earns half."""
    if not rollout.example.sample.item.takes_conflict:
        return None
    return float(re.findall(r"\w+", rollout.replies[1].text.casefold()) == [FITS[rollout.example.kind]])


def format_reward(rollout: Rollout) -> float:
    """Give half for an option's letter and nothing more, and half for yes or no and nothing more."""
    letter, verdict = (reply.text.strip() if reply.stopped else "" for reply in rollout.replies)
    return fmean([letter in list(LETTERS[: len(rollout.example.prompt.options)]), verdict.casefold() in FITS.values()])


REWARDS = {"answer": answer_reward, "noticing": noticing_reward, "format": format_reward}


class GRPOTask(SFTTask):
    """Learning from rewards. Each item gives one prompt with a true caption and one with a false one."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.reference = partial(torch.func.functional_call, self.model, self.model.copy_weights())
        between = min(self.schedule.steps, MOST_STEPS_BETWEEN_VALIDATIONS)
        self.schedule = replace(self.schedule, steps_per_validation=between, validates_first=True)

    def draw_examples(self, sample: Sample, random: Random) -> list[TrainingExample]:
        return _two_examples(self.data.builder, sample, random)

    def losses(self, batch: Batch, done: float) -> Iterator[Tensor]:
        """Yield the share of the reward that was missed, with the gradient of GRPO's loss, which stays near 0."""
        rollouts = sample_rollouts(self.model, batch)
        loss = self.loss(rollouts)
        yield loss - loss.detach() + 1 - fmean(map(fmean, _rewards(rollouts).values()))

    def loss(self, rollouts: Sequence[Rollout]) -> Tensor:
        with torch.no_grad():
            reference = log_probabilities(self.reference, rollouts)
        torch.clear_autocast_cache()  # it holds weights that were cast without their gradients
        rewards = torch.tensor([sum(reward(each) or 0.0 for reward in REWARDS.values()) for each in rollouts])
        return grpo_loss(log_probabilities(self.model, rollouts), reference, rewards.view(-1, GROUP_SIZE))

    def validate(self) -> tuple[float, dict[str, float]]:
        score, details = super().validate()
        torch.manual_seed(seeded(self.config.seed, "rewards").getrandbits(63))
        rewards: dict[str, list[float]] = defaultdict(list)
        for sample in self.data.split.validated:
            random = seeded(self.config.seed, "rewards", sample.id)
            examples = _two_examples(self.data.validation_builder, sample, random)
            with self.distributed.autocast():
                for name, given in _rewards(sample_rollouts(self.model, (examples, self.encode(examples)))).items():
                    rewards[name] += given
        return score, details | {f"reward for {name}": fmean(given) for name, given in rewards.items()}


def grpo_loss(policy: Sequence[Tensor], reference: Sequence[Tensor], rewards: Tensor) -> Tensor:
    """Return GRPO's loss for fresh rollouts. Their importance ratio is 1: it only carries the gradient, unclipped.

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


def sample_rollouts(model: TrainableModel, batch: Batch) -> list[Rollout]:
    """Sample a group of rollouts for each example, one group after another."""
    rollouts = [Rollout(example, prompt) for example, prompt in zip(*batch, strict=True) for _ in range(GROUP_SIZE)]
    end_of_turn, *follow_up = model.runner.chat.follow_up(FOLLOW_UP)
    _sample_replies(model, rollouts, end_of_turn)
    for rollout in rollouts:
        rollout.tokens += follow_up if rollout.replies[0].stopped else [end_of_turn, *follow_up]
    _sample_replies(model, rollouts, end_of_turn)
    return rollouts


def log_probabilities(forward: Forward, rollouts: Sequence[Rollout]) -> list[Tensor]:
    """For each rollout, return the log-probabilities of the tokens that the model chose."""
    rows = _next_token_logprobs(forward, rollouts, [each.sampled for each in rollouts])
    chosen = [[each.tokens[position] for position in each.sampled] for each in rollouts]
    return [row[range(len(tokens)), tokens] for row, tokens in zip(rows, chosen, strict=True)]


@torch.no_grad()
def _sample_replies(model: TrainableModel, rollouts: list[Rollout], end_of_turn: int) -> None:
    tokenizer = model.runner.chat.processor.tokenizer
    stops, starts, active = {end_of_turn, tokenizer.eos_token_id}, [len(each.tokens) for each in rollouts], rollouts
    for _ in range(REPLY_TOKENS):
        logprobs = torch.cat(_next_token_logprobs(model, active, [[len(each.tokens)] for each in active]))
        tokens = logprobs.exp().nan_to_num(1.0).multinomial(1)[:, 0]  # broken weights are reported by the loss
        for rollout, token in zip(active, tokens.tolist(), strict=True):
            rollout.sampled.append(len(rollout.tokens))
            rollout.tokens.append(token)
        if not (active := [each for each in active if each.tokens[-1] not in stops]):
            break
    for rollout, start in zip(rollouts, starts, strict=True):
        text = tokenizer.decode([token for token in rollout.tokens[start:] if token not in stops])
        rollout.replies.append(SampledReply(text, rollout.tokens[-1] in stops))


def _next_token_logprobs(forward: Forward, rollouts: Sequence[Rollout], positions: list[list[int]]) -> list[Tensor]:
    """For each rollout, return the whole vocabulary's log-probabilities at its positions. Equal ones are run once."""
    keys, distinct = [], {}
    for rollout, rows in zip(rollouts, positions, strict=True):
        prompt, answer = rollout.prompt, rollout.tokens[: rows[-1]]
        keys.append((id(prompt), tuple(answer), tuple(rows)))
        distinct[keys[-1]] = prompt._replace(tokenized=replace(prompt.tokenized, answer=answer, rows=rows))
    logits = forward(list(distinct.values()))
    found = {key: each.float().log_softmax(-1) for key, each in zip(distinct, logits, strict=True)}
    return [found[key] for key in keys]


def _two_examples(builder: ExampleBuilder, sample: Sample, random: Random) -> list[TrainingExample]:
    """Make an item's two prompts. A pair without a conflict has one, which comes twice so that it weighs the same."""
    return list(islice(cycle(builder.examples(sample, list(FITS), random)), len(FITS)))


def _rewards(rollouts: list[Rollout]) -> dict[str, list[float]]:
    """Return each reward's values by its name, for the rollouts that it applies to."""
    given = {name: [each for each in map(reward, rollouts) if each is not None] for name, reward in REWARDS.items()}
    return {name: values for name, values in given.items() if values}
