"""The hooks of a debiasing method, the `Network` that calls them, and the labels and losses that methods share."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from modbias.vqa.model import Encoded, Inputs, VqaModel, VqaModelConfig
from modbias.vqa.registry import backbone_class, method_classes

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


def answer_head(size: int, config: VqaModelConfig) -> nn.Sequential:
    width, answers = config.width, len(config.answers)
    layers = nn.Linear(size, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, answers)
    return nn.Sequential(*layers)


def soft_target(votes: Tensor) -> Tensor:
    return torch.clamp(SCORE_PER_VOTE * votes, max=1)


def bce_each(logits: Tensor, target: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits.float(), target.float(), reduction="none").sum(1)


def bce(logits: Tensor, target: Tensor) -> Tensor:
    """Binary cross-entropy, summed over the answers and averaged over the questions."""
    return bce_each(logits, target).mean()


def cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    return functional.cross_entropy(logits.float(), target.float())


def mean_where(values: Tensor, counted: Tensor) -> Tensor:
    """Average the values that are counted. With none, it is 0."""
    return (values * counted).sum() / counted.sum().clamp(min=1)


class LossContext:
    """A batch's forward pass, and the loss that methods modify: the criterion on each view, plus the penalties."""

    def __init__(self, model: VqaModel, inputs: Inputs, labels: Labels, done: float, over_softmax: bool) -> None:
        self.model, self.inputs, self.labels, self.over_softmax = model, inputs, labels, over_softmax
        self.done = done  # the share of the schedule that has passed
        self.encoded, self.logits = model(inputs)
        self.views = [self.logits]  # all the logits that are trained towards the target
        self.target = labels.target
        self.criterion: Callable[[Tensor, Tensor], Tensor] = bce
        self.penalties: list[Tensor] = []

    def loss(self) -> Tensor:
        return torch.stack([*(self.criterion(view, self.target) for view in self.views), *self.penalties]).sum()

    def importance(self, answers: Tensor) -> Tensor:
        """Return how much each region raises the logits of these answers. It can be differentiated again."""
        return torch.autograd.grad((self.logits * answers).sum(), self.inputs.features, create_graph=True)[0].sum(2)


class Method(nn.Module):
    """A debiasing method, which overrides the hooks that it needs. This class changes nothing, and is `plain`."""

    cosine = False  # whether logits are cosines
    over_softmax = False  # whether its loss is a cross-entropy, and not one sigmoid for each answer

    def __init__(self, model: VqaModel) -> None:
        super().__init__()

    def early_losses(self, model: VqaModel, inputs: Inputs, labels: Labels) -> Iterable[Tensor]:
        """Return the losses of updates that come before the batch's main one."""
        return ()

    def rate_limit(self, done: float) -> float:
        """Return the highest learning rate that it allows, as a share of the schedule's peak."""
        return 1.0

    def wants_importance(self, done: float) -> bool:
        """Tell whether `modify_loss` will call `LossContext.importance`."""
        return False

    def modify_loss(self, context: LossContext) -> None:
        """Change the context's criterion or target, or add to its views or penalties."""

    def counterfactuals(self, model: VqaModel, inputs: Inputs, labels: Labels) -> Iterable[tuple[Inputs, Labels]]:
        """Return altered batches, each for an update after the main one."""
        return ()

    def predict(self, inputs: Inputs, encoded: Encoded, scores: Tensor) -> Tensor:
        """Adjust the answers' scores at inference."""
        return scores


class Branch(nn.Module):
    """A classifier of one modality, whose gradient stops at its input. It gives scores, and logits made from them."""

    def __init__(self, size: int, config: VqaModelConfig) -> None:
        super().__init__()
        self.scores = answer_head(size, config)
        self.logits = nn.Linear(len(config.answers), len(config.answers))

    def forward(self, modality: Tensor) -> tuple[Tensor, Tensor]:
        scores = self.scores(modality.detach())
        return scores.float(), self.logits(scores).float()


class Network(nn.Module):
    """A model together with its methods: what is trained, saved and asked."""

    def __init__(self, config: VqaModelConfig) -> None:
        super().__init__()
        backbone = backbone_class(config.backbone)(config)
        kinds = method_classes(config.method)
        self.model = VqaModel(config, backbone, any(kind.cosine for kind in kinds))
        self.branches = nn.ModuleList(kind(self.model) for kind in kinds)
        self.methods = cast(list[Method], list(self.branches))
        self.over_softmax = any(kind.over_softmax for kind in kinds)

    def forward(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """Return a score for each answer, and the attention on each region."""
        encoded, scores = self.model(inputs)
        for method in self.methods:
            scores = method.predict(inputs, encoded, scores)
        return scores, encoded.attention

    def losses(self, inputs: Inputs, labels: Labels, done: float) -> Iterator[Tensor]:
        """Yield a batch's losses, one for each update. Each is computed lazily, with the weights of that moment."""
        for method in self.methods:
            yield from method.early_losses(self.model, inputs, labels)
        yield self.context(inputs, labels, done).loss()
        for method in self.methods:
            for counterfactual in method.counterfactuals(self.model, inputs, labels):
                yield self.context(*counterfactual, done).loss()

    def context(self, inputs: Inputs, labels: Labels, done: float) -> LossContext:
        """Run the model on a batch, and let each method in turn modify the loss."""
        if any(method.wants_importance(done) for method in self.methods):
            inputs = inputs._replace(features=inputs.features.detach().requires_grad_())
        context = LossContext(self.model, inputs, labels, done, self.over_softmax)
        for method in self.methods:
            method.modify_loss(context)
        return context
