"""What a method can change. The base class changes nothing, and is `plain`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from modbias.vqa.layers import bce
from modbias.vqa.model import Model
from modbias.vqa.tensors import Encoded, Inputs, Labels


@dataclass
class LossContext:
    """One batch on its way to a loss: the criterion on every view of the answer, plus the penalties."""

    model: Model
    inputs: Inputs
    labels: Labels
    done: float  # the share of the schedule that has passed
    encoded: Encoded
    logits: Tensor
    target: Tensor
    views: list[Tensor]
    over_softmax: bool
    criterion: Callable[[Tensor, Tensor], Tensor] = bce
    penalties: list[Tensor] = field(default_factory=list)

    def loss(self) -> Tensor:
        return torch.stack([*(self.criterion(view, self.target) for view in self.views), *self.penalties]).sum()

    def importance(self, answers: Tensor) -> Tensor:
        """How much each region raises the logits of these answers. It can be differentiated again."""
        return torch.autograd.grad((self.logits * answers).sum(), self.inputs.features, create_graph=True)[0].sum(2)


class Method(nn.Module):
    cosine = False  # whether logits are cosines
    over_softmax = False  # whether its loss is a cross-entropy, and not one sigmoid for each answer

    def __init__(self, model: Model) -> None:
        super().__init__()

    def before(self, model: Model, inputs: Inputs, labels: Labels) -> Iterable[Tensor]:
        """Losses for updates that come before the lesson's."""
        return ()

    def rate_limit(self, done: float) -> float:
        """The highest learning rate that it allows, as a share of the schedule's peak."""
        return 1.0

    def wants_importance(self, done: float) -> bool:
        return False

    def teach(self, context: LossContext) -> None:
        pass

    def counterfactuals(self, model: Model, inputs: Inputs, labels: Labels) -> Iterable[tuple[Inputs, Labels]]:
        """Batches for further lessons."""
        return ()

    def predict(self, inputs: Inputs, encoded: Encoded, scores: Tensor) -> Tensor:
        return scores
