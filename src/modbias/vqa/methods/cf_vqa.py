"""CF-VQA, SUM (Niu et al. 2021): what the question would give alone is subtracted from the prediction."""

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from modbias.vqa.methods.base import Branch, LossContext, Method, cross_entropy
from modbias.vqa.model import Encoded, Inputs, Model


class CounterfactualVqa(Method):
    over_softmax = True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.question = Branch(model.backbone.question_size, model.design)
        self.vision = Branch(model.design.feature_size, model.design)
        self.absent = nn.Parameter(torch.tensor(0.0))  # stands in for the vision and the joint

    def teach(self, context: LossContext) -> None:
        read, read_logits = self.question(context.encoded.question)
        seen, seen_logits = self.vision(context.inputs.picture)
        context.target = context.labels.shares
        context.criterion = lambda logits, target: cross_entropy(logsigmoid(logits + read + seen), target)
        factual = logsigmoid(context.logits + read + seen).detach().softmax(1)
        context.penalties += [
            cross_entropy(read_logits, context.target),
            cross_entropy(seen_logits, context.target),
            cross_entropy(logsigmoid(read.detach() + 2 * self.absent), factual),
        ]

    def predict(self, inputs: Inputs, encoded: Encoded, scores: Tensor) -> Tensor:
        read, seen = self.question(encoded.question)[0], self.vision(inputs.picture)[0]
        return logsigmoid(scores + read + seen) - logsigmoid(read + 2 * self.absent)
