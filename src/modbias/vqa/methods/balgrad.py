"""BalGrad (Kwon et al. 2025): the weaker modality is drawn towards the stronger, and the task may not undo that."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import kl_div

from modbias.vqa.methods.base import LossContext, Method, cross_entropy
from modbias.vqa.model import VqaModel


class BalGrad(Method):
    lessons: Tensor  # the number of updates so far, under its name in saved weights

    def __init__(self, model: VqaModel) -> None:
        super().__init__(model)
        self.question = nn.Linear(model.backbone.question_size, len(model.config.answers))
        self.vision = nn.Linear(model.backbone.vision_size, len(model.config.answers))
        self.register_buffer("lessons", torch.zeros(()))

    def modify_loss(self, context: LossContext) -> None:
        """Add the KL term. Taking c × its gradient out of the task's equals giving it c more weight."""
        q_logits = self.question(context.encoded.question).float()
        v_logits = self.vision(context.encoded.vision).float()
        losses = torch.stack([cross_entropy(logits, context.labels.shares) for logits in (q_logits, v_logits)])
        pulls = torch.stack([_divergence(q_logits, v_logits), _divergence(v_logits, q_logits)])
        shares = losses.detach() / losses.detach().sum().clamp(min=1e-9)
        balance = (1 + self.lessons.sigmoid()) / 2 * (shares * pulls).sum()
        self.lessons += 1
        weights = [*context.model.backbone.parameters(), *self.parameters()]
        task, pull = _gradient(context.loss(), weights), _gradient(balance, weights)
        opposed = (-(task @ pull) / (pull @ pull).clamp(min=1e-20)).clamp(min=0)
        context.penalties += [losses.sum(), balance + opposed * (balance - balance.detach())]


def _divergence(logits: Tensor, other: Tensor) -> Tensor:
    """KL(own ‖ other), which moves only its own side."""
    return kl_div(other.detach().log_softmax(1), logits.log_softmax(1), reduction="batchmean", log_target=True)


def _gradient(loss: Tensor, weights: Sequence[Tensor]) -> Tensor:
    parts = torch.autograd.grad(loss, weights, retain_graph=True, materialize_grads=True)
    return torch.cat([part.flatten() for part in parts])
