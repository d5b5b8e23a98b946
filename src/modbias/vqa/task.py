"""Training a VQA classifier, as a task for the `Trainer`."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from tokenizers import Tokenizer

from modbias.training.trainer import Indices, Schedule
from modbias.utils.errors import InputError
from modbias.utils.storage import seeded
from modbias.vqa.batches import UNKNOWN, QuestionSet, TrainingSet, answer_vocabulary, to_length, word_tokenizer
from modbias.vqa.config import Recipe, VqaConfig
from modbias.vqa.data.accuracy import METRICS
from modbias.vqa.methods.base import Labels, Network
from modbias.vqa.model import Inputs, VqaModelConfig
from modbias.vqa.prepared import VqaData

WORD_SIZE = 300
MAX_WORD_PIECES = 20  # LXMERT's
MAX_GLOVE_LINE = 100_000


class VqaTask:
    """A new network with its batches and schedule. Its words, answers and priors come from training questions alone."""

    def __init__(self, data: VqaData, settings: VqaConfig, recipe: Recipe, device: torch.device) -> None:
        self.settings, self.recipe, self.device = settings, recipe, device
        torch.manual_seed(seeded(settings.seed, "weights").getrandbits(63))
        self.model, self.tokenizer = _untrained(data, settings, recipe)
        train = QuestionSet(data.corpus.train, self.tokenizer, data.features.regions)
        self.train_set = TrainingSet(train, self.model.model.config.answers, data.hints)
        self.validation_set = QuestionSet(data.corpus.validation, self.tokenizer, data.features.regions)
        if recipe.start_at_base_rates and not self.model.over_softmax:
            # Otherwise a short run is spent on learning that most answers are rare, which LMH leaves to its gate.
            self.model.model.output.bias.data = self.train_set.base_rates.logit(eps=1e-6)
        self.optimizer = getattr(torch.optim, recipe.optimizer)(self.model.to(device).parameters(), foreach=True)
        self.size = len(train.questions)
        self.steps_per_epoch = math.ceil(self.size / recipe.batch_size)
        self.schedule = Schedule(
            steps=recipe.epochs * self.steps_per_epoch,
            steps_per_validation=self.steps_per_epoch,
            smallest_batch=self.size // self.steps_per_epoch,
            seed=settings.seed,
            keep_best=settings.select == "validation",
            **recipe.pick("learning_rate", "cosine", "max_gradient_norm"),
        )

    def batches(self) -> Iterator[Indices]:
        for epoch in range(self.recipe.epochs):
            random = np.random.default_rng(seeded(self.settings.seed, "order", epoch).getrandbits(64))
            yield from np.array_split(random.permutation(self.size), self.steps_per_epoch)

    def load(self, rows: Indices) -> tuple[Inputs, Labels]:
        inputs, labels = self.train_set.batch(rows)
        return inputs.to(self.device), Labels(*(each.to(self.device) for each in labels))

    def losses(self, batch: tuple[Inputs, Labels], done: float) -> Iterator[torch.Tensor]:
        return self.model.losses(*batch, done)

    def rate_limit(self, done: float) -> float:
        return min(method.rate_limit(done) for method in self.model.methods)

    def validate(self) -> tuple[float, dict[str, float]]:
        score = METRICS[self.settings.metric]
        predictions = self.validation_set.predict(self.model, self.recipe.batch_size, self.device)
        return 100 * fmean(score(answer, question.answers) for question, answer, _ in predictions), {}


def _untrained(data: VqaData, settings: VqaConfig, recipe: Recipe) -> tuple[Network, Tokenizer]:
    """Build the network and its tokenizer, from LXMERT's weights or GloVe's vectors where the run has them."""
    train, features, is_lxmert = data.corpus.train, data.features, settings.backbone == "lxmert"
    pretrained, lxmert_config = None, None
    if recipe.lxmert:
        from modbias.vqa.backbones.lxmert import load_pretrained

        pretrained, word_pieces = load_pretrained(recipe.lxmert, features.size)
        tokenizer = to_length(word_pieces.backend_tokenizer, MAX_WORD_PIECES)
        lxmert_config = {name: value for name, value in pretrained.config.to_dict().items() if not name.startswith("_")}
    else:
        tokenizer = word_tokenizer((question.text for question in train), recipe.fewest_word_uses, is_lxmert)
    glove = _read_glove(settings.glove, tokenizer.get_vocab()) if settings.glove and not is_lxmert else {}
    vectors = torch.tensor(list(glove.values()))
    config = VqaModelConfig(
        backbone=settings.backbone,
        method=settings.method,
        width=recipe.width,
        word_size=vectors.shape[1] if glove else WORD_SIZE,
        words=tokenizer.get_vocab_size(),
        unknown_word=tokenizer.token_to_id(UNKNOWN),
        feature_size=features.size,
        feature_dropout=recipe.feature_dropout,
        answers=answer_vocabulary(train, recipe.fewest_answer_uses),
        vision=features.vision,
        vision_revision=features.vision_revision,
        lxmert=lxmert_config,
    )
    network = Network(config)
    if pretrained:
        network.model.backbone.get_submodule("lxmert").load_state_dict(pretrained.state_dict())
    if glove:
        embeddings = network.model.backbone.get_parameter("reader.embedding.weight").data
        embeddings *= vectors.std(correction=0)  # the other words start at the same scale
        embeddings[list(glove)] = vectors
    return network, tokenizer


def _read_glove(path: Path, vocabulary: dict[str, int]) -> dict[int, list[float]]:
    """Read GloVe's vectors for the words of the vocabulary that it has, by token."""
    vectors, size = {}, 0
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_GLOVE_LINE), ""), start=1):
            if not line.strip() or (number == 1 and re.fullmatch(r"\d+ \d+\s*", line)):  # word2vec's header
                continue
            size = size or len(line.split()) - 1
            word = line.split(maxsplit=1)[0]
            if word in vocabulary and len(cells := line.split()[1:]) <= size:  # longer: a word with spaces
                try:
                    vectors[vocabulary[word]] = list(map(float, cells))
                except ValueError:
                    cells = []
                if len(cells) < max(size, 1) or not np.isfinite(vectors[vocabulary[word]]).all():
                    raise InputError(f"{path}, line {number} is not a word and {size} numbers. Download it again.")
    if not vectors:
        raise InputError(f"{path} has none of the questions' words. Give GloVe's text file, unpacked.")
    return vectors
