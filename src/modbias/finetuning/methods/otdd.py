"""A stage before training, in which the projector alone aligns the pictures' features with their captions'."""

import math
from collections.abc import Iterator
from dataclasses import replace
from random import Random

import numpy as np
import torch

from modbias.data.sampling import Sample
from modbias.data.splits import group_by
from modbias.finetuning.examples import true_text
from modbias.finetuning.methods.sft import SFTTask
from modbias.finetuning.methods.transport import dataset_distance
from modbias.models.hf.features import VisionFeatures
from modbias.training.trainer import Indices
from modbias.utils.errors import InputError
from modbias.utils.storage import seeded

SHARE_OF_STEPS = 0.15
MOST_STEPS = 500
CLASSES, ITEMS_PER_CLASS = 8, 4

ClassBatch = list[list[tuple[VisionFeatures, str]]]  # features and true text, by class


class OTDDTask:
    """Minimises the optimal transport dataset distance. That is between sets, so a row stands for a whole batch."""

    def __init__(self, sft: SFTTask) -> None:
        self.model, self.encodings, self.distributed = sft.model, sft.encodings, sft.distributed
        self.train, self.held_out = _by_class(sft.data.split.train), _by_class(sft.data.split.validated)
        if not self.train:
            raise InputError("--method otdd needs items with a true caption or a label to align with.")
        steps = min(math.ceil(SHARE_OF_STEPS * sft.schedule.steps), MOST_STEPS)
        one_batch_each = replace(sft.schedule, smallest_batch=self.distributed.size, accumulation=1)
        self.schedule = replace(one_batch_each, steps=steps, steps_per_validation=steps, validates_first=True)

    def batches(self) -> Iterator[Indices]:
        return iter(np.arange(self.schedule.steps * self.distributed.size).reshape(self.schedule.steps, -1))

    def load(self, rows: Indices) -> ClassBatch:
        return self._draw(self.train, seeded(self.schedule.seed, "alignment", int(rows[0])))

    def losses(self, batch: ClassBatch, done: float) -> Iterator[torch.Tensor]:
        items = [item for members in batch for item in members]
        visual = torch.stack([features.projected(self.model.runner.model).float().mean(0) for features, _ in items])
        text = torch.stack([self.model.embed(words).float().mean(0) for _, words in items])
        yield dataset_distance(visual, text, [len(members) for members in batch])

    def rate_limit(self, done: float) -> float:
        return 1.0

    def validate(self) -> tuple[float, dict[str, float]]:
        batch = self._draw(self.held_out or self.train, seeded(self.schedule.seed, "alignment"))
        with torch.no_grad(), self.distributed.autocast():
            return -float(next(self.losses(batch, 0))), {}

    def _draw(self, classes: list[list[Sample]], random: Random) -> ClassBatch:
        chosen = random.sample(classes, min(CLASSES, len(classes)))
        size = CLASSES * ITEMS_PER_CLASS // len(chosen)
        drawn = (random.sample(members, min(size, len(members))) for members in chosen)
        return [[(self.encodings.get(sample)[0], true_text(sample)) for sample in members] for members in drawn]


def _by_class(samples: list[Sample]) -> list[list[Sample]]:
    """Group the samples that have a true text by label. Those without a label form one class."""
    return list(group_by(filter(true_text, samples), lambda sample: sample.label).values())
