"""CF-VQA, SUM (Niu et al. 2021): what the question would give alone is subtracted from the prediction."""

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from modbias.vqa.methods.base import Branch, LossContext, Method, cross_entropy
from modbias.vqa.model import Encoded, Inputs, VqaModel


class CounterfactualVqa(Method):
    over_softmax = True

    def __init__(self, model: VqaModel) -> None:
        super().__init__(model)
        self.question = Branch(model.backbone.question_size, model.config)
        self.vision = Branch(model.config.feature_size, model.config)
        self.absent = nn.Parameter(torch.tensor(0.0))  # stands in for the vision and the joint

    def modify_loss(self, context: LossContext) -> None:
        q_scores, q_logits = self.question(context.encoded.question)
        v_scores, v_logits = self.vision(context.inputs.picture)
        context.target = context.labels.shares
        context.criterion = lambda logits, target: cross_entropy(logsigmoid(logits + q_scores + v_scores), target)
        factual = logsigmoid(context.logits + q_scores + v_scores).detach().softmax(1)
        context.penalties += [
            cross_entropy(q_logits, context.target),
            cross_entropy(v_logits, context.target),
            cross_entropy(logsigmoid(q_scores.detach() + 2 * self.absent), factual),
        ]

    def predict(self, inputs: Inputs, encoded: Encoded, scores: Tensor) -> Tensor:
        q_scores, v_scores = self.question(encoded.question)[0], self.vision(inputs.picture)[0]
        return logsigmoid(scores + q_scores + v_scores) - logsigmoid(q_scores + 2 * self.absent)
