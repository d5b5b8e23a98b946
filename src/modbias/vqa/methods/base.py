"""What a method can change. The base class changes nothing, and is `plain`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from modbias.vqa.model import Encoded, Inputs, VqaModel, VqaModelConfig, mlp

SCORE_PER_VOTE = 0.3


class Labels(NamedTuple):
    votes: Tensor  # questions × answers, out of ten
    prior: Tensor  # the mean target of the question's type
    type_votes: Tensor  # all the votes of the question's type
    hints: Tensor  # questions × regions; 0 throughout where there are none
    content: Tensor  # True on the words after the question's type

    @property
    def target(self) -> Tensor:
        return soft_target(self.votes)

    @property
    def shares(self) -> Tensor:
        """The chance of each answer, if one person's is drawn."""
        return self.votes / self.votes.sum(1, keepdim=True).clamp(min=1e-6)

    @property
    def hinted(self) -> Tensor:
        return self.hints.sum(1) > 0


def soft_target(votes: Tensor) -> Tensor:
    return torch.clamp(SCORE_PER_VOTE * votes, max=1)


def bce_each(logits: Tensor, target: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits.float(), target.float(), reduction="none").sum(1)


def bce(logits: Tensor, target: Tensor) -> Tensor:
    """Summed over the answers, and averaged over the questions."""
    return bce_each(logits, target).mean()


def cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    return functional.cross_entropy(logits.float(), target.float())


def mean_where(values: Tensor, counted: Tensor) -> Tensor:
    """0 where nothing counts."""
    return (values * counted).sum() / counted.sum().clamp(min=1)


@dataclass
class LossContext:
    """One batch on its way to a loss: the criterion on every view of the answer, plus the penalties."""

    model: VqaModel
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

    def __init__(self, model: VqaModel) -> None:
        super().__init__()

    def early_losses(self, model: VqaModel, inputs: Inputs, labels: Labels) -> Iterable[Tensor]:
        """Losses for updates that come before the lesson's."""
        return ()

    def rate_limit(self, done: float) -> float:
        """The highest learning rate that it allows, as a share of the schedule's peak."""
        return 1.0

    def wants_importance(self, done: float) -> bool:
        return False

    def modify_loss(self, context: LossContext) -> None:
        pass

    def counterfactuals(self, model: VqaModel, inputs: Inputs, labels: Labels) -> Iterable[tuple[Inputs, Labels]]:
        """Batches for further lessons."""
        return ()

    def predict(self, inputs: Inputs, encoded: Encoded, scores: Tensor) -> Tensor:
        return scores


class Branch(nn.Module):
    """Its gradient stops at its input. It gives a score per answer, and logits made from those scores."""

    def __init__(self, size: int, config: VqaModelConfig) -> None:
        super().__init__()
        self.scores = mlp(size, config.width, len(config.answers))
        self.logits = nn.Linear(len(config.answers), len(config.answers))

    def forward(self, modality: Tensor) -> tuple[Tensor, Tensor]:
        scores = self.scores(modality.detach())
        return scores.float(), self.logits(scores).float()
