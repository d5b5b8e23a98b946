"""A classifier for some data: building it, what the training loop needs of it, and its answers."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer

from modbias.training.trainer import Indices, Schedule
from modbias.utils.storage import seeded
from modbias.vqa import tokenizer as words
from modbias.vqa.config import Recipe, VqaConfig
from modbias.vqa.data.accuracy import METRICS
from modbias.vqa.datasets import QuestionSet, TrainingSet, answer_vocabulary
from modbias.vqa.methods.base import Labels
from modbias.vqa.model import Inputs, QuestionEncoder, VqaModelConfig
from modbias.vqa.network import Network
from modbias.vqa.prepared import VqaData


class VqaTask:
    """Words, answers and priors all come from the training questions alone."""

    def __init__(self, data: VqaData, settings: VqaConfig, recipe: Recipe, device: torch.device) -> None:
        self.data, self.settings, self.recipe, self.device = data, settings, recipe, device
        corpus, regions = data.corpus, data.features.regions
        torch.manual_seed(seeded(settings.seed, "weights").getrandbits(63))
        self.model, self.tokenizer = _untrained(data, settings, recipe)
        asked = QuestionSet(corpus.train, self.tokenizer, regions)
        self.examples = TrainingSet(corpus.train, asked, self.model.model.config.answers, data.hints)
        self.validation = QuestionSet(corpus.validation, self.tokenizer, regions)
        if recipe.start_at_base_rates:
            self.model.start_at(self.examples.base_rates)
        self.model.to(device)

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(len(self.examples.asked) / self.recipe.batch_size)

    @property
    def schedule(self) -> Schedule:
        return Schedule(
            steps=self.recipe.epochs * self.steps_per_epoch,
            steps_per_validation=self.steps_per_epoch,
            smallest_batch=len(self.examples.asked) // self.steps_per_epoch,
            seed=self.settings.seed,
            keep_best=self.settings.select == "validation",
            **self.recipe.pick("learning_rate", "cosine", "max_gradient_norm"),
        )

    def optimizer(self) -> torch.optim.Optimizer:
        kind = {"Adamax": torch.optim.Adamax, "Adam": torch.optim.Adam}[self.recipe.optimizer]
        return kind(self.model.parameters(), foreach=True)

    def batches(self) -> Iterator[Indices]:
        for epoch in range(self.recipe.epochs):
            random = np.random.default_rng(seeded(self.settings.seed, "order", epoch).getrandbits(64))
            yield from np.array_split(random.permutation(len(self.examples.asked)), self.steps_per_epoch)

    def load(self, rows: Indices) -> tuple[Inputs, Labels]:
        inputs, labels = self.examples.batch(rows)
        return inputs.to(self.device), Labels(*(each.to(self.device) for each in labels))

    def losses(self, batch: tuple[Inputs, Labels], done: float) -> Iterator[torch.Tensor]:
        return self.model.losses(*batch, done)

    def rate_limit(self, done: float) -> float:
        return min(method.rate_limit(done) for method in self.model.methods)

    def validate(self) -> tuple[float, dict[str, float]]:
        score, questions = METRICS[self.settings.metric], self.data.corpus.validation
        answered = self.validation.predict(self.model, self.recipe.batch_size, self.device)
        scores = [score(answer, each.answers) for each, (answer, _) in zip(questions, answered, strict=True)]
        return 100 * fmean(scores), {}


def _untrained(data: VqaData, settings: VqaConfig, recipe: Recipe) -> tuple[Network, Tokenizer]:
    train, features, is_lxmert = data.corpus.train, data.features, settings.backbone == "lxmert"
    pretrained: Any = None
    if recipe.lxmert:
        from modbias.vqa.backbones.lxmert import load_pretrained

        pretrained, its_own = load_pretrained(recipe.lxmert, features.size)
        tokenizer = words.to_length(its_own.backend_tokenizer, words.MAX_WORD_PIECES)
    else:
        tokenizer = words.word_tokenizer((question.text for question in train), recipe.fewest_word_uses, is_lxmert)
    glove = words.read_glove(settings.glove, tokenizer.get_vocab()) if settings.glove and not is_lxmert else {}
    config = VqaModelConfig(
        backbone=settings.backbone,
        method=settings.method,
        width=recipe.width,
        word_size=len(next(iter(glove.values()))) if glove else words.WORD_SIZE,
        words=tokenizer.get_vocab_size(),
        unknown_word=tokenizer.token_to_id(words.UNKNOWN),
        feature_size=features.size,
        feature_dropout=recipe.feature_dropout,
        answers=answer_vocabulary(train, recipe.fewest_answer_uses),
        vision=features.vision,
        vision_revision=features.vision_revision,
        lxmert=pretrained and {name: value for name, value in pretrained.config.to_dict().items() if name[0] != "_"},
    )
    network = Network(config)
    if pretrained:
        network.model.backbone.get_submodule("lxmert").load_state_dict(pretrained.state_dict())
    for reader in (module for module in network.modules() if isinstance(module, QuestionEncoder) and glove):
        _start_from(reader.embedding.weight.data, list(glove), list(glove.values()))
    return network, tokenizer


def _start_from(embeddings: torch.Tensor, tokens: list[int], vectors: Sequence[list[float]]) -> None:
    known = torch.tensor(vectors)
    embeddings *= known.std(correction=0)  # the other words start at the same scale
    embeddings[tokens] = known
