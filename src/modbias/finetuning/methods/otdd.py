"""Before training, the projector alone learns to make the pictures' features lie as their captions' do, by OTDD."""

import math
from collections import defaultdict
from collections.abc import Iterator
from random import Random

import numpy as np
import torch
from torch import Tensor

from modbias.data.sampling import Sample
from modbias.finetuning.examples import true_words
from modbias.finetuning.methods.sft import SFTTask
from modbias.finetuning.methods.transport import dataset_distance
from modbias.models.hf.features import VisionFeatures
from modbias.training.trainer import Indices, Schedule
from modbias.utils.errors import InputError
from modbias.utils.storage import seeded

SHARE_OF_STEPS = 0.15
MOST_STEPS = 500
CLASSES, ITEMS_PER_CLASS = 8, 4

Batch = list[list[tuple[VisionFeatures, str]]]  # by class


class OTDDTask:
    """A row stands for a whole batch, since the distance is between sets. Each process draws its own."""

    def __init__(self, teaching: SFTTask) -> None:
        self.model, self.encodings, self.distributed = teaching.model, teaching.encodings, teaching.distributed
        self.settings, self.steps = teaching.settings, min(math.ceil(SHARE_OF_STEPS * teaching.split.steps), MOST_STEPS)
        self.train, self.held_out = _by_class(teaching.split.train), _by_class(teaching.split.validated)
        if not self.train:
            raise InputError("--method otdd needs items with a true caption or a label to align with.")

    @property
    def schedule(self) -> Schedule:
        return Schedule(
            steps=self.steps,
            steps_per_validation=self.steps,
            smallest_batch=self.distributed.size,
            learning_rate=self.settings.learning_rate,
            max_gradient_norm=1.0,
            seed=self.settings.seed,
            validates_first=True,
        )

    def batches(self) -> Iterator[Indices]:
        return iter(np.arange(self.steps * self.distributed.size).reshape(self.steps, -1))

    def load(self, rows: Indices) -> Batch:
        return self._drawn(self.train, seeded(self.settings.seed, "alignment", int(rows[0])))

    def losses(self, batch: Batch, done: float) -> Iterator[Tensor]:
        yield self._distance(batch)

    def rate_limit(self, done: float) -> float:
        return 1.0

    def validate(self) -> tuple[float, dict[str, float]]:
        batch = self._drawn(self.held_out or self.train, seeded(self.settings.seed, "alignment"))
        with torch.no_grad(), self.distributed.autocast():
            return -float(self._distance(batch)), {}

    def _drawn(self, classes: list[list[Sample]], random: Random) -> Batch:
        chosen = random.sample(classes, min(CLASSES, len(classes)))
        size = CLASSES * ITEMS_PER_CLASS // len(chosen)
        drawn = (random.sample(members, min(size, len(members))) for members in chosen)
        return [[(self.encodings.get(sample)[0], true_words(sample)) for sample in members] for members in drawn]

    def _distance(self, batch: Batch) -> Tensor:
        items = [item for members in batch for item in members]
        visual = torch.stack([features.projected(self.model.runner.model).float().mean(0) for features, _ in items])
        text = torch.stack([self.model.embedded(words).float().mean(0) for _, words in items])
        return dataset_distance(visual, text, [len(members) for members in batch])


def _by_class(samples: list[Sample]) -> list[list[Sample]]:
    """Items without a label form one class."""
    classes = defaultdict(list)
    for sample in filter(true_words, samples):
        classes[sample.label].append(sample)
    return list(classes.values())
