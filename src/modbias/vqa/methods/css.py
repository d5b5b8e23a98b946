"""CSS (Chen et al. 2020): with its critical word or regions hidden, a question should not get the same answer."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from modbias.vqa.methods.base import Labels, Method
from modbias.vqa.model import Inputs, VqaModel

CANDIDATES = 9
SHARPNESS, CRITICAL_MASS = 10, 0.65
RULED_OUT = 5


class Css(Method):
    def counterfactuals(self, model: VqaModel, inputs: Inputs, labels: Labels) -> Iterator[tuple[Inputs, Labels]]:
        with _without_dropout(model):
            words, regions = critical_parts(model, inputs, labels)
            # A question is changed in one of the two ways, by the toss of a coin where both are possible.
            heads = torch.rand(len(words), 1, device=words.device) < 0.5
            by_regions = regions.any(1, keepdim=True) & (heads | ~words.any(1, keepdim=True))
            words, regions = words & ~by_regions, regions & by_regions
            with torch.no_grad():
                critical_only = _hiding(model, inputs, labels.content & ~words & ~by_regions, by_regions & ~regions)
                _, logits = model(critical_only)
        votes = labels.votes.scatter(1, logits.topk(min(RULED_OUT, logits.shape[1])).indices, 0)
        votes = votes.where(by_regions | words.any(1, keepdim=True), labels.votes)
        yield _hiding(model, inputs, words, regions), labels._replace(votes=votes)


def critical_parts(model: VqaModel, inputs: Inputs, labels: Labels) -> tuple[Tensor, Tensor]:
    """Return masks of the word and the hinted regions that matter most to each question's right answers."""
    features = inputs.features.detach().requires_grad_()
    encoded, logits = model(inputs._replace(features=features))
    on_words, on_regions = torch.autograd.grad((logits * (labels.votes > 0)).sum(), [encoded.words, features])

    word_scores = model.backbone.word_importance(encoded.words, on_words).masked_fill(~labels.content, -torch.inf)
    words = torch.zeros_like(labels.content).scatter(1, word_scores.argmax(1, keepdim=True), True) & labels.content

    hints, order = labels.hints.masked_fill(~inputs.region_mask, -1).sort(dim=1, descending=True, stable=True)
    scores = on_regions.sum(2).gather(1, order).masked_fill(hints < 0, -torch.inf)[:, :CANDIDATES]
    mass = (SHARPNESS * scores).softmax(1).sort(descending=True).values.cumsum(1)
    count = (mass <= CRITICAL_MASS).sum(1, keepdim=True).clamp(min=1)
    can_spare = labels.hinted[:, None] & (inputs.region_mask.sum(1, keepdim=True) > count)
    return words, (order.argsort(1) < count) & can_spare


def _hiding(model: VqaModel, inputs: Inputs, words: Tensor, regions: Tensor) -> Inputs:
    tokens = inputs.tokens.masked_fill(words, model.config.unknown_word)
    return inputs._replace(tokens=tokens, region_mask=inputs.region_mask & ~regions)


@contextmanager
def _without_dropout(model: VqaModel) -> Iterator[None]:
    """Switch dropout off without `eval()`, after which cuDNN refuses the gradient of a recurrent layer."""
    active = [module for module in model.modules() if isinstance(module, nn.Dropout) and module.training]
    for module in active:
        module.eval()
    yield
    for module in active:
        module.train()
