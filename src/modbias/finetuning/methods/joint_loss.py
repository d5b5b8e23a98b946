"""The terms that the thesis's joint loss adds to cross-entropy: β OT + γ ‖weights − starting weights‖²."""

import math
from collections import defaultdict

import torch
from torch import Tensor

from modbias.data.media.frames import grid_size, shows_video
from modbias.data.sampling import Sample
from modbias.finetuning.examples import TrainingExample, true_text
from modbias.finetuning.methods.sft import Batch
from modbias.finetuning.methods.transport import EPSILON, distances, transport_cost
from modbias.finetuning.model import TrainableModel
from modbias.models.hf.passes import EncodedExample

LEAST_ENTROPY = 0.05
TEMPORAL_WEIGHT = 1.0

Output = tuple[TrainingExample, EncodedExample, Tensor]  # with its logits


class JointLoss:
    """Pulls each item's visual tokens towards the words of its true caption, and the weights towards their start."""

    def __init__(self, model: TrainableModel) -> None:
        self.model, self.config, self.start = model, model.config, model.copy_weights()

    def __call__(self, batch: Batch, logits: list[Tensor]) -> Tensor:
        by_media: dict[str, list[Output]] = defaultdict(list)
        for example, encoded, each in zip(*batch, logits, strict=True):
            if example.kind != "blank" and true_text(example.sample):
                by_media[example.sample.digest].append((example, encoded, each))
        costs = [self._item_cost(outputs) for outputs in by_media.values()]
        drift = torch.stack([(self.model.trainable[name] - start).square().sum() for name, start in self.start.items()])
        return self.config.ot_weight * sum(costs) / max(1, len(costs)) + self.config.anchor_weight * drift.sum()

    def _item_cost(self, outputs: list[Output]) -> Tensor:
        example, encoded, _ = outputs[0]
        visual = encoded.tokenized.features.projected(self.model.runner.model)
        cost = distances(visual, self.model.embed(true_text(example.sample)))
        if "ot-temporal" in self.config.method and (times := frame_times(example.sample, len(visual))) is not None:
            cost = cost + TEMPORAL_WEIGHT * (times[:, None] - _midpoints(cost.shape[1])).square().to(cost)
        return transport_cost(cost, self._epsilon(outputs) if "ot-entropy" in self.config.method else EPSILON)

    def _epsilon(self, outputs: list[Output]) -> float:
        """Lower Sinkhorn's ε, and so sharpen the plan, where the model is sure with no true caption to help it."""
        scored = [(example, logits) for example, _, logits in outputs]
        unaided = [(example, logits) for example, logits in scored if example.kind != "matching"]
        entropies = [
            entropy_share(logits if example.reply else self.model.runner.chat.letters(logits)[:, : len(example.shares)])
            for example, logits in unaided or scored
        ]
        return 2 * EPSILON * max(LEAST_ENTROPY, sum(entropies) / len(entropies))


def entropy_share(logits: Tensor) -> float:
    """Return the rows' mean entropy, from 0 where one outcome is certain to 1 where all are equally likely."""
    return float(torch.special.entr(logits.detach().float().softmax(-1)).sum(-1).mean()) / math.log(logits.shape[-1])


def frame_times(sample: Sample, tokens: int) -> Tensor | None:
    """Return when each visual token's frame is shown, from 0 to 1, or None for a still. Tokens run in reading order."""
    if not shows_video(sample.item.media, sample.shape, sample.cells):
        return None
    if sample.cells == 1:
        frames = sample.shape.frames
        return _midpoints(frames)[(_midpoints(tokens) * frames).long()] if frames > 1 else None
    # A processor either makes the picture square, or keeps its shape.
    kept = math.sqrt(tokens * sample.shape.height / sample.shape.width)
    heights = [height for height in range(1, tokens + 1) if tokens % height == 0]
    height = math.isqrt(tokens) if math.isqrt(tokens) ** 2 == tokens else min(heights, key=lambda h: abs(h - kept))
    rows, columns = grid_size(sample.cells)
    cells = (_midpoints(height) * rows).long()[:, None] * columns + (_midpoints(tokens // height) * columns).long()
    return _midpoints(sample.cells)[cells.flatten().clamp(max=sample.cells - 1)]


def _midpoints(count: int) -> Tensor:
    return (torch.arange(count) + 0.5) / count
