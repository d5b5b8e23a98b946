"""Sampling short talks from a learner, and their log-probabilities.

Both go through the learner's own pass, so media is never encoded again, and what talks share is run once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from modbias.finetuning.examples import Example
from modbias.finetuning.methods.rewards import FOLLOW_UP, REWARDS, Reply
from modbias.finetuning.model import TrainableModel
from modbias.models.hf.passes import EncodedExample

REPLY_TOKENS = 2  # a word, and the stop

Forward = Callable[[list[EncodedExample]], list[Tensor]]  # a model's logits for each example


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
