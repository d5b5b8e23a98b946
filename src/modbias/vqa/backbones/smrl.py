"""S-MRL (Cadene et al. 2019): the question is fused with every region, and each channel keeps its maximum."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from modbias.vqa.model import Backbone, Encoded, Inputs, QuestionRNN, VqaModelConfig, masked_softmax, pooled

GLIMPSES, CHUNKS, RANK = 2, 20, 15


class Block(nn.Module):
    """BLOCK fusion (Ben-younes et al. 2019): a bilinear map of low rank within each chunk."""

    def __init__(self, question_size: int, region_size: int, chunk: int, outputs: int) -> None:
        super().__init__()
        self.question, self.region = nn.Linear(question_size, CHUNKS * chunk), nn.Linear(region_size, CHUNKS * chunk)
        # The last input of each factor is a constant 1, for its bias.
        self.factors = nn.Parameter(torch.empty(2, CHUNKS, RANK, chunk, chunk + 1).uniform_(-1, 1) / chunk**0.5)
        self.output = nn.Linear(CHUNKS * chunk, outputs)

    def forward(self, question: Tensor, regions: Tensor) -> Tensor:
        question, regions = (
            functional.pad(side.unflatten(-1, (CHUNKS, -1)), (0, 1), value=1)
            for side in (self.question(question), self.region(regions))
        )
        # Summing over the rank before the regions come in gives the same result for a fraction of the work.
        by_rank = torch.einsum("bci,croi->bcro", question, self.factors[0])
        maps = torch.einsum("bcro,croi->bcoi", by_rank, self.factors[1])
        fused = (regions.transpose(1, 2) @ maps.mT).float()
        signed_root = fused * torch.rsqrt(fused.abs() + 1e-4)  # with a finite slope at 0
        return self.output(functional.normalize(signed_root, dim=-1).transpose(1, 2).flatten(2))


class Smrl(Backbone):
    def __init__(self, config: VqaModelConfig) -> None:
        state, inner = config.scaled(2400), config.scaled(512)
        super().__init__(GLIMPSES * state, config.feature_size, config.scaled(2048))
        self.reader = QuestionRNN(config, state)
        self.word_scores = nn.Sequential(nn.Linear(state, inner), nn.ReLU(), nn.Linear(inner, GLIMPSES, bias=False))
        self.block = Block(self.question_size, config.feature_size, max(2, config.scaled(50)), self.joint_size)

    def forward(self, inputs: Inputs) -> Encoded:
        words, states, _ = self.reader(inputs)
        weights = masked_softmax(self.word_scores(states).mT, inputs.attention_mask[:, None])
        question = (weights.to(states.dtype) @ states).flatten(1)
        fused = self.block(question, inputs.features)
        joint, winners = fused.masked_fill(~inputs.region_mask[..., None], -torch.inf).max(1)
        # It has no attention of its own. A region gets the share of the channels in which it is the maximum.
        wins = torch.zeros_like(inputs.region_mask, dtype=torch.float32)
        attention = wins.scatter_add(1, winners, torch.ones_like(joint).float()) / self.joint_size
        return Encoded(words, question, pooled(attention, inputs.features), joint, attention)
