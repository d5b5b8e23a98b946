"""A classifier that sees one modality."""

from torch import Tensor, nn

from modbias.vqa.backbones.base import Design
from modbias.vqa.layers import mlp


class Branch(nn.Module):
    """Its gradient stops at its input. It gives a score per answer, and logits made from those scores."""

    def __init__(self, size: int, design: Design) -> None:
        super().__init__()
        self.scores = mlp(size, design.width, len(design.answers))
        self.logits = nn.Linear(len(design.answers), len(design.answers))

    def forward(self, modality: Tensor) -> tuple[Tensor, Tensor]:
        scores = self.scores(modality.detach())
        return scores.float(), self.logits(scores).float()
