"""The terms that the thesis's joint loss adds to cross-entropy: β OT + γ ‖weights − starting weights‖²."""

import math
from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from modbias.data.media.frames import grid_size
from modbias.data.sampling import Sample
from modbias.finetuning.examples import TrainingExample, true_words
from modbias.finetuning.methods.transport import EPSILON, distances, entropy_share, sinkhorn
from modbias.finetuning.model import TrainableModel
from modbias.models.hf.passes import EncodedExample

LEAST_ENTROPY = 0.05
TEMPORAL_WEIGHT = 1.0


class JointLoss:
    """Each item's visual tokens are moved towards the words of its true caption, never those of a false one."""

    def __init__(self, model: TrainableModel) -> None:
        self.model, self.settings = model, model.settings
        self.weights = [each for each in model.parameters() if each.requires_grad]
        self.start = [each.detach().clone() for each in self.weights]

    def __call__(
        self, examples: Sequence[TrainingExample], loaded: Sequence[EncodedExample], logits: Sequence[Tensor]
    ) -> Tensor:
        shown: dict[str, list[int]] = defaultdict(list)
        for index, example in enumerate(examples):
            if not example.grey and true_words(example.sample):
                shown[example.sample.digest].append(index)
        costs = [
            self._transport(
                examples[places[0]].sample,
                loaded[places[0]].reading.features.projected(self.model.runner.model),
                self._epsilon([(examples[place], logits[place]) for place in places]),
            )
            for places in shown.values()
        ]
        drift = torch.stack([(now - then).square().sum() for now, then in zip(self.weights, self.start, strict=True)])
        return self.settings.ot_weight * sum(costs) / max(1, len(costs)) + self.settings.anchor_weight * drift.sum()

    def _transport(self, sample: Sample, visual: Tensor, epsilon: float) -> Tensor:
        cost = distances(visual, self.model.embedded(true_words(sample)))
        if "ot-temporal" in self.settings.method and (times := frame_times(sample, len(visual))) is not None:
            cost = cost + TEMPORAL_WEIGHT * (times[:, None] - _middles(cost.shape[1])).square().to(cost)
        return sinkhorn(cost, epsilon)

    def _epsilon(self, answered: list[tuple[TrainingExample, Tensor]]) -> float:
        """The plan is sharper where the model is sure of its answer with no true caption to help."""
        if "ot-entropy" not in self.settings.method:
            return EPSILON
        unaided = [each for each in answered if each[0].kind != "matching"] or answered
        letters = self.model.runner.chat.letters
        shares = [
            entropy_share(logits if example.reply else letters(logits)[:, : len(example.shares)])
            for example, logits in unaided
        ]
        return 2 * EPSILON * max(LEAST_ENTROPY, sum(shares) / len(shares))


def frame_times(sample: Sample, tokens: int) -> Tensor | None:
    """When each visual token's frame is shown, from 0 to 1; None for a still. Tokens run in reading order."""
    if sample.cells == 1:
        frames = sample.shape.frames
        return _middles(frames)[(_middles(tokens) * frames).long()] if frames > 1 else None
    # A processor either makes the picture square, or keeps its shape.
    kept = math.sqrt(tokens * sample.shape.height / sample.shape.width)
    heights = [height for height in range(1, tokens + 1) if tokens % height == 0]
    height = math.isqrt(tokens) if math.isqrt(tokens) ** 2 == tokens else min(heights, key=lambda h: abs(h - kept))
    rows, columns = grid_size(sample.cells)
    cells = (_middles(height) * rows).long()[:, None] * columns + (_middles(tokens // height) * columns).long()
    return _middles(sample.cells)[cells.flatten().clamp(max=sample.cells - 1)]


def _middles(count: int) -> Tensor:
    return (torch.arange(count) + 0.5) / count
