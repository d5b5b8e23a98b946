"""UpDn (Anderson et al. 2018): the question attends once to the regions, and is multiplied with what it finds."""

from torch import nn

from modbias.vqa.model import Backbone, Encoded, Inputs, QuestionRNN, VqaModelConfig, fc, linear, masked_softmax, pooled


class UpDn(Backbone):
    def __init__(self, config: VqaModelConfig) -> None:
        width = config.width
        super().__init__(width, config.feature_size, width)
        self.reader = QuestionRNN(config, width)
        self.keys, self.query = fc(config.feature_size, width), fc(width, width)
        self.score = nn.Sequential(nn.Dropout(0.2), linear(width, 1))
        self.question_map, self.vision_map = super().side_maps()

    def side_maps(self) -> tuple[nn.Module, nn.Module]:
        return self.question_map, self.vision_map

    def forward(self, inputs: Inputs) -> Encoded:
        words, _, question = self.reader(inputs)
        scores = self.score(self.keys(inputs.features) * self.query(question)[:, None])
        attention = masked_softmax(scores[..., 0], inputs.region_mask)
        vision = pooled(attention, inputs.features)
        return Encoded(words, question, vision, self.question_map(question) * self.vision_map(vision), attention)
