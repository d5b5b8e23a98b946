"""A model and the methods that train it."""

from collections.abc import Iterator
from typing import cast

from torch import Tensor, nn

from modbias.vqa.methods.base import Labels, LossContext, Method
from modbias.vqa.model import Inputs, VqaModel, VqaModelConfig
from modbias.vqa.registry import backbone_class, method_classes


class Network(nn.Module):
    def __init__(self, config: VqaModelConfig) -> None:
        super().__init__()
        kinds = method_classes(config.method)
        self.model = VqaModel(config, backbone_class(config.backbone)(config), any(kind.cosine for kind in kinds))
        self.branches = nn.ModuleList(kind(self.model) for kind in kinds)
        self.methods = cast(list[Method], list(self.branches))
        self.over_softmax = any(kind.over_softmax for kind in kinds)

    def start_at(self, base_rates: Tensor) -> None:
        """Otherwise a short run is spent on learning that most answers are rare, which LMH leaves to its gate."""
        if not self.over_softmax:
            self.model.output.bias.data = base_rates.logit(eps=1e-6)

    def forward(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """A score for each answer, and the attention on each region."""
        encoded, scores = self.model(inputs)
        for method in self.methods:
            scores = method.predict(inputs, encoded, scores)
        return scores, encoded.attention

    def losses(self, inputs: Inputs, labels: Labels, done: float) -> Iterator[Tensor]:
        """One for each update. Each is computed only when it is asked for, with the weights of that moment."""
        for method in self.methods:
            yield from method.early_losses(self.model, inputs, labels)
        yield self.context(inputs, labels, done).loss()
        for method in self.methods:
            for counterfactual in method.counterfactuals(self.model, inputs, labels):
                yield self.context(*counterfactual, done).loss()

    def context(self, inputs: Inputs, labels: Labels, done: float) -> LossContext:
        if any(method.wants_importance(done) for method in self.methods):
            inputs = inputs._replace(features=inputs.features.detach().requires_grad_())
        encoded, logits = self.model(inputs)
        context = LossContext(
            self.model, inputs, labels, done, encoded, logits, labels.target, [logits], self.over_softmax
        )
        for method in self.methods:
            method.modify_loss(context)
        return context
