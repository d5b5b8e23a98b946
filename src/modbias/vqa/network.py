"""A model together with its debiasing methods: what is trained, saved and asked."""

from collections.abc import Iterator
from typing import cast

from torch import Tensor, nn

from modbias.vqa.methods.base import Labels, LossContext, Method
from modbias.vqa.model import Inputs, VqaModel, VqaModelConfig
from modbias.vqa.registry import backbone_class, method_classes


class Network(nn.Module):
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
