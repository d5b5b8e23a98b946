"""RUBi (Cadene et al. 2019): a question-only branch masks the logits, so that guessable questions count for less."""

from modbias.vqa.methods.base import Branch, LossContext, Method, cross_entropy
from modbias.vqa.model import VqaModel


class Rubi(Method):
    over_softmax = True

    def __init__(self, model: VqaModel) -> None:
        super().__init__(model)
        self.question = Branch(model.backbone.question_size, model.config)

    def modify_loss(self, context: LossContext) -> None:
        mask, guess = self.question(context.encoded.question)
        context.target = context.labels.shares
        context.criterion = lambda logits, target: cross_entropy(logits * mask.sigmoid(), target)
        context.penalties.append(cross_entropy(guess, context.target))
