"""What the training loop needs: batches of examples, their loss, and validation."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from random import Random
from statistics import fmean

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from modbias.data.media.frames import Media
from modbias.data.sampling import Sample
from modbias.finetuning.data import PreparedData
from modbias.finetuning.encoding import EncodingCache
from modbias.finetuning.examples import KINDS, MIXES, TrainingExample
from modbias.finetuning.model import TrainableModel
from modbias.models.hf.chat import Inputs
from modbias.models.hf.features import VisionFeatures
from modbias.models.hf.fused import TokenizedExample
from modbias.models.hf.passes import EncodedExample
from modbias.training.distributed import DistributedContext
from modbias.training.trainer import Indices, Schedule
from modbias.utils.errors import InputError, RequestFailed
from modbias.utils.storage import seeded

LONG_TEXT = 500  # characters
VALIDATIONS = 3
MOST_STEPS_BETWEEN_VALIDATIONS = 1000

Batch = tuple[list[TrainingExample], list[EncodedExample]]


class SFTTask:
    """A row is a turn: the training items come up in shuffled rounds, with new examples each time."""

    def __init__(
        self, model: TrainableModel, data: PreparedData, encodings: EncodingCache, distributed: DistributedContext
    ) -> None:
        self.model, self.encodings, self.distributed = model, encodings, distributed
        self.split, self.builder, self.validation_builder = data.split, data.builder, data.validation_builder
        self.settings, self.chat = model.settings, model.runner.chat
        self.penalty: Callable[
            [list[TrainingExample], list[EncodedExample], list[torch.Tensor]], torch.Tensor | float
        ] = lambda *_: 0.0
        for example in map(self.validation_builder.longest, self.split.train + self.split.validation):
            if len(example.prompt.text) > LONG_TEXT:
                self.loaded([example])  # refused now, and not hours later when another item borrows the caption

    @property
    def schedule(self) -> Schedule:
        return Schedule(
            steps=self.split.steps,
            steps_per_validation=min(-(-self.split.steps // VALIDATIONS), MOST_STEPS_BETWEEN_VALIDATIONS),
            smallest_batch=self.settings.batch_size,
            accumulation=self.settings.accumulation,
            learning_rate=self.settings.learning_rate,
            max_gradient_norm=1.0,
            seed=self.settings.seed,
        )

    def batches(self) -> Iterator[Indices]:
        size = self.settings.items_per_step
        return (np.arange(step * size, (step + 1) * size) for step in range(self.split.steps))

    def load(self, rows: Indices) -> Batch:
        seed, train, examples = self.settings.seed, self.split.train, list[TrainingExample]()
        for turn in rows.tolist():
            sample = train[_round(seed, turn // len(train), len(train))[turn % len(train)]]
            examples += self.turn(sample, seeded(seed, "examples", turn))
        return self.loaded(examples)

    def turn(self, sample: Sample, random: Random) -> list[TrainingExample]:
        return list(self.builder.examples(sample, MIXES[str(self.settings.mix)](random), random))

    def losses(self, batch: Batch, done: float) -> Iterator[torch.Tensor]:
        examples, logits, steering = batch[0], self.model(batch[1]), self.model.steering
        for example, each in zip(examples, logits, strict=True):
            if example.kind == "conflicting":
                steering.observe(example, int(self._letters(example, each).argmax()))
        marks = map(self._score, map(steering.aimed, examples), logits)
        yield torch.stack([loss for loss, _ in marks]).mean() + self.penalty(*batch, logits)
        steering.settle(self.distributed)  # the loop comes back to a step's first part only, after the update

    def rate_limit(self, done: float) -> float:
        return 1.0

    def validate(self) -> tuple[float, dict[str, float]]:
        """Always on every kind of caption, so that runs with different mixes can be compared. The score is −loss."""
        losses: list[float] = []
        rights: dict[str, list[float]] = defaultdict(list)
        self.model.eval()
        samples = self.split.validated
        for start in range(0, len(samples), self.settings.batch_size):
            examples = [
                example
                for sample in samples[start : start + self.settings.batch_size]
                for example in self.validation_builder.examples(
                    sample, KINDS, seeded(self.settings.seed, "validation", sample.id)
                )
            ]
            with torch.no_grad(), self.distributed.autocast():
                marks = list(map(self._score, examples, self.model(self.loaded(examples)[1]) if examples else []))
            for example, (loss, right) in zip(examples, marks, strict=True):
                losses.append(float(loss))
                rights[example.kind].append(right)
        return -fmean(losses or [0.0]), {kind: fmean(each) for kind, each in rights.items()}

    def loaded(self, examples: list[TrainingExample]) -> Batch:
        stored: dict[object, tuple[VisionFeatures, Inputs]] = {}  # examples of one sight share its work
        loaded = []
        for example in examples:
            sample = example.sample
            if (name := sample.shape if example.grey else sample.digest) not in stored:
                stored[name] = self.encodings.get(sample.shape if example.grey else sample)
            features, start = stored[name]
            (suffix,) = self.chat.suffixes(Media.grey(sample.shape), "", [example.prompt.text])
            answer = self.chat.reply(example.reply)[:-1] if example.reply else []
            reading = TokenizedExample(features, start["input_ids"][0].tolist() + suffix, answer)
            try:
                self.model.runner.require_fit(len(reading.prompt) + len(answer))
            except RequestFailed as error:
                raise InputError(f"Cannot train on item {sample.id!r:.80}: {error}. Shorten its texts.") from None
            loaded.append(EncodedExample(reading, start))
        return examples, loaded

    def _score(self, example: TrainingExample, logits: torch.Tensor) -> tuple[torch.Tensor, float]:
        """The loss, and whether the item's label was picked or, for a caption, the share of right tokens."""
        if example.reply:
            wanted = torch.tensor(self.chat.reply(example.reply), device=logits.device)
            return cross_entropy(logits.float(), wanted), float((logits.argmax(-1) == wanted).float().mean())
        letters = self._letters(example, logits)
        chosen = example.prompt.options[int(letters.argmax())]
        return -(letters * letters.new_tensor(example.shares)).sum(), float(chosen == example.sample.label)

    def _letters(self, example: TrainingExample, logits: torch.Tensor) -> torch.Tensor:
        return self.chat.letters(logits)[0, : len(example.shares)]


@lru_cache(maxsize=2)
def _round(seed: int, number: int, items: int) -> Indices:
    return np.random.default_rng(seeded(seed, "order", number).getrandbits(64)).permutation(items)
