"""GGE-DQ (Han et al. 2021): the model learns only what the prior and a question-only branch leave unexplained."""

from collections.abc import Iterator

import torch
from torch import Tensor

from modbias.vqa.methods.base import Branch, Labels, LossContext, Method, bce
from modbias.vqa.model import Inputs, VqaModel


def pseudo_labels(target: Tensor, explained: Tensor) -> Tensor:
    """Return the target that a bias leaves unexplained. It follows the authors' code, not the true gradient."""
    return 2 * target * torch.sigmoid(-2 * target * explained)


class GgeTogether(Method):
    bias_from_scores = False  # or else from the branch's logits

    def __init__(self, model: VqaModel) -> None:
        super().__init__(model)
        self.question = Branch(model.backbone.question_size, model.config)

    def modify_loss(self, context: LossContext) -> None:
        scores, logits = self.question(context.encoded.question)
        context.penalties.append(_branch_loss(logits, context.labels))
        bias = scores if self.bias_from_scores else logits
        context.target = pseudo_labels(context.labels.target, context.labels.prior + bias.sigmoid())


class GgeIterative(GgeTogether):
    """Updates the branch on its own first. Its loss counts in the second too: the authors clear no gradients."""

    bias_from_scores = True

    def early_losses(self, model: VqaModel, inputs: Inputs, labels: Labels) -> Iterator[Tensor]:
        with torch.no_grad():
            question = model(inputs)[0].question
        yield _branch_loss(self.question(question)[1], labels)


def _branch_loss(logits: Tensor, labels: Labels) -> Tensor:
    return bce(logits, pseudo_labels(labels.target, labels.prior))
