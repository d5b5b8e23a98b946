"""Supervised fine-tuning: batches of examples, their loss, and validation."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from random import Random
from statistics import fmean

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from modbias.data.sampling import Sample
from modbias.finetuning.data import PreparedData
from modbias.finetuning.encoding import EncodingCache, MediaSource, Overprinted
from modbias.finetuning.examples import KINDS, MIXES, TrainingExample
from modbias.finetuning.model import TrainableModel
from modbias.models.base import ELLIPSIS
from modbias.models.hf.passes import EncodedExample
from modbias.training.distributed import DistributedContext
from modbias.training.trainer import Indices, Schedule
from modbias.utils.storage import seeded

LONG_TEXT = 500  # characters
DESCRIPTION_WEIGHT = 2.0  # a planted word is one of its many tokens
VALIDATIONS = 3
VALIDATION_BATCHES = 4  # at once on an accelerator, since they keep nothing for a gradient
MOST_STEPS_BETWEEN_VALIDATIONS = 1000

Batch = tuple[list[TrainingExample], list[EncodedExample]]


class SFTTask:
    """Supervised fine-tuning on conflict examples. Each epoch reshuffles the items and resamples their captions."""

    penalty: Callable[[Batch, list[Tensor]], Tensor] | None = None  # added to the loss, given the batch's logits

    def __init__(
        self, model: TrainableModel, data: PreparedData, encodings: EncodingCache, distributed: DistributedContext
    ) -> None:
        self.model, self.data, self.encodings, self.distributed = model, data, encodings, distributed
        self.config, self.chat = model.config, model.runner.chat
        self.schedule = Schedule(
            steps=data.split.steps,
            steps_per_validation=min(math.ceil(data.split.steps / VALIDATIONS), MOST_STEPS_BETWEEN_VALIDATIONS),
            smallest_batch=self.config.batch_size,
            accumulation=self.config.accumulation,
            learning_rate=self.config.learning_rate,
            max_gradient_norm=1.0,
            seed=self.config.seed,
        )
        for example in map(data.builder.longest, data.split.train + data.split.validation):
            if len(example.prompt.text) > LONG_TEXT:
                self.encode([example])  # refused now, and not hours later when another item borrows the caption

    def batches(self) -> Iterator[Indices]:
        size = self.config.items_per_step
        return (np.arange(step * size, (step + 1) * size) for step in range(self.schedule.steps))

    def load(self, rows: Indices) -> Batch:
        seed, train, examples = self.config.seed, self.data.split.train, list[TrainingExample]()
        for row in rows.tolist():
            epoch, place = divmod(row, len(train))
            sample = train[_epoch_order(seed, epoch, len(train))[place]]
            examples += self.draw_examples(sample, seeded(seed, "examples", row))
        return examples, self.encode(examples)

    def draw_examples(self, sample: Sample, random: Random) -> list[TrainingExample]:
        kinds, attacks = MIXES[str(self.config.mix)](random), self.data.attacks
        if attacks and sample.item.question:  # the attacks bring its conflicts, and it has no set of labels to learn
            kinds = kinds[-1:]
        return [
            *self.data.builder.examples(sample, kinds, random),
            *(attacks.examples(sample, random) if attacks else ()),
        ]

    def losses(self, batch: Batch, done: float) -> Iterator[Tensor]:
        examples, encoded = batch
        logits, steering, losses = self.model(encoded), self.model.steering, []
        for example, each in zip(examples, logits, strict=True):
            if example.kind == "conflicting":
                steering.observe(example, int(self._option_logprobs(example, each).argmax()))
            loss, _ = self._score(steering.retarget(example), each)
            losses.append(loss * (DESCRIPTION_WEIGHT if example.kind == "description" else 1))
        # Items give different numbers of examples, and each must weigh as it would in a lone process.
        share = len(losses) / self.distributed.average(torch.tensor(len(losses), device=self.distributed.device))
        yield share * torch.stack(losses).mean() + (self.penalty(batch, logits) if self.penalty else 0.0)
        steering.update(self.distributed)  # the trainer resumes only a step's first part, after the optimiser's step

    def rate_limit(self, done: float) -> float:
        return 1.0

    def validate(self) -> tuple[float, dict[str, float]]:
        """Return −loss and each kind's accuracy. Every kind is asked, so that runs of different mixes compare."""
        losses, accuracies = [], defaultdict(list)
        self.model.eval()
        samples, builder = self.data.split.validated, self.data.validation_builder
        size = self.config.batch_size * (1 if self.distributed.device.type == "cpu" else VALIDATION_BATCHES)
        for start in range(0, len(samples), size):
            examples = list[TrainingExample]()
            for sample in samples[start : start + size]:
                examples += builder.examples(sample, KINDS, seeded(self.config.seed, "validation", sample.id))
            with torch.no_grad(), self.distributed.autocast():
                logits = self.model(self.encode(examples)) if examples else []
                for example, each in zip(examples, logits, strict=True):
                    loss, accuracy = self._score(example, each)
                    losses.append(float(loss))
                    accuracies[example.kind].append(accuracy)
        return -fmean(losses or [0.0]), {kind: fmean(each) for kind, each in accuracies.items()}

    def encode(self, examples: list[TrainingExample]) -> list[EncodedExample]:
        return self.encodings.encode(
            (_source(each), each.prompt, self._target(each)[:-1] if each.reply else []) for each in examples
        )

    def _score(self, example: TrainingExample, logits: Tensor) -> tuple[Tensor, float]:
        """Return the loss, and whether the item's label was picked or, for a caption, the share of right tokens."""
        if example.reply:
            target = torch.tensor(self._target(example), device=logits.device)
            return cross_entropy(logits.float(), target), float((logits.argmax(-1) == target).float().mean())
        logprobs = self._option_logprobs(example, logits)
        chosen = example.prompt.options[int(logprobs.argmax())]
        return -(logprobs * logprobs.new_tensor(example.shares)).sum(), float(chosen == example.sample.label)

    def _target(self, example: TrainingExample) -> list[int]:
        """Return the reply's tokens. A description that was cut short must not teach the model to stop there."""
        if example.kind == "description" and example.reply.endswith(ELLIPSIS):
            return self.chat.reply(example.reply.removesuffix(ELLIPSIS))[:-1]
        return self.chat.reply(example.reply)

    def _option_logprobs(self, example: TrainingExample, logits: Tensor) -> Tensor:
        return self.chat.letters(logits)[0, : len(example.shares)]


def _source(example: TrainingExample) -> MediaSource:
    if example.printed:
        return Overprinted(example.sample, example.printed)
    return example.sample.shape if example.kind == "blank" else example.sample


@lru_cache(maxsize=2)
def _epoch_order(seed: int, epoch: int, items: int) -> Indices:
    return np.random.default_rng(seeded(seed, "order", epoch).getrandbits(64)).permutation(items)
