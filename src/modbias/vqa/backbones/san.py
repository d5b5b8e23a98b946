"""SAN (Yang et al. 2016), over regions: two hops of attention, each added to the query."""

import torch
from torch import Tensor, nn

from modbias.vqa.model import Backbone, Encoded, Inputs, QuestionRNN, VqaModelConfig, masked_softmax, pooled

HOPS = 2


class Hop(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.keys, self.query = nn.Linear(width, width, bias=False), nn.Linear(width, width)
        self.score = nn.Linear(width, 1, bias=False)

    def forward(self, query: Tensor, regions: Tensor, region_mask: Tensor) -> Tensor:
        scores = self.score(torch.tanh(self.keys(regions) + self.query(query)[:, None]))
        return masked_softmax(scores[..., 0], region_mask)


class San(Backbone):
    def __init__(self, config: VqaModelConfig) -> None:
        width = config.width
        super().__init__(width, width, width)
        self.reader = QuestionRNN(config, width, nn.LSTM)
        self.start = nn.Linear(width, width)
        self.regions = nn.Sequential(nn.Linear(config.feature_size, width), nn.Tanh())
        self.hops = nn.ModuleList(Hop(width) for _ in range(HOPS))

    def forward(self, inputs: Inputs) -> Encoded:
        words, _, question = self.reader(inputs)
        query, regions = self.start(question), self.regions(inputs.features)
        for hop in self.hops:
            attention = hop(query, regions, inputs.region_mask)
            vision = pooled(attention, regions)
            query = query + vision
        return Encoded(words, question, vision, query, attention)
