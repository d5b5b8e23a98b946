"""AdvReg (Ramakrishnan et al. 2018): the question's encoding is trained to foil a classifier that sees only it."""

from torch import Tensor

from modbias.vqa.methods.base import LossContext, Method, answer_head, cross_entropy
from modbias.vqa.model import VqaModel

REVERSAL = 0.005
ENTROPY_WEIGHT = 0.05


class AdvReg(Method):
    def __init__(self, model: VqaModel) -> None:
        super().__init__(model)
        self.adversary = answer_head(model.backbone.question_size, model.config)

    def modify_loss(self, context: LossContext) -> None:
        question = context.encoded.question
        guess = self.adversary(question.detach() - REVERSAL * (question - question.detach())).float()
        # The reward is for being surer with the picture. Making the adversary unsure would be a way to cheat.
        gain = _entropy(guess.detach()) - _entropy(context.logits)
        context.penalties.append(cross_entropy(guess, context.labels.shares) - ENTROPY_WEIGHT * gain)


def _entropy(logits: Tensor) -> Tensor:
    return cross_entropy(logits, logits.softmax(1))
