"""Questions as batches of tensors, to answer or to train on."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from tokenizers import Tokenizer

from modbias.training.trainer import Indices, loaded
from modbias.utils.errors import InputError
from modbias.utils.stats import Singles
from modbias.vqa.data.priors import commonest_first
from modbias.vqa.data.records import VOTES, VqaQuestion
from modbias.vqa.features.regions import Regions, gather
from modbias.vqa.methods.base import Labels, soft_target
from modbias.vqa.model import Inputs
from modbias.vqa.network import Network
from modbias.vqa.tokenizer import tokenize

MAX_ANSWERS = 5000
ROWS_AT_ONCE = 4096


def answer_vocabulary(train: Sequence[VqaQuestion], fewest_uses: int) -> list[str]:
    uses = Counter(question.answer for question in train)
    answers = [answer for answer in commonest_first(uses) if uses[answer] >= fewest_uses]
    if len(answers) < 2:
        raise InputError(f"Fewer than two answers occur {fewest_uses} times in training. Give more questions.")
    return answers[:MAX_ANSWERS]


class QuestionSet:
    """Tokenized questions with their pictures' regions: all that a model may see of them."""

    def __init__(self, questions: Sequence[VqaQuestion], tokenizer: Tokenizer, regions: Mapping[str, Regions]) -> None:
        self.questions, self.pictures = questions, [regions[question.image] for question in questions]
        texts, types = [each.text for each in questions], [each.type for each in questions]
        self.tokens, self.attention_mask, self.content = tokenize(tokenizer, texts, types)

    def inputs(self, rows: Indices) -> Inputs:
        longest = int(self.attention_mask[rows].sum(1).max())
        features, boxes, region_mask = map(torch.from_numpy, gather([self.pictures[row] for row in rows]))
        return Inputs(self.tokens[rows, :longest], self.attention_mask[rows, :longest], features, boxes, region_mask)

    def predict(
        self, network: Network, batch_size: int, device: torch.device
    ) -> Iterator[tuple[VqaQuestion, str, Singles]]:
        """Yield each question with its answer and the attention on its regions, computed in full precision."""
        answers, count = network.model.config.answers, len(self.questions)
        batches = np.split(np.arange(count), range(batch_size, count, batch_size))
        for rows, inputs in loaded(lambda rows: (rows, self.inputs(rows).to(device)), batches, device):
            with torch.no_grad():
                scores, attention = network.eval()(inputs)
            if not scores.isfinite().all():
                raise InputError("The model's scores are not finite on some questions. Check their features for NaN.")
            for row, top, weights in zip(rows, scores.argmax(1).tolist(), attention.cpu().numpy(), strict=True):
                yield self.questions[row], answers[top], weights[: len(self.pictures[row].boxes)]


class TrainingSet:
    """Training questions with their labels. Votes are kept sparse: a full matrix would take 4 GB on VQA-CP."""

    def __init__(self, question_set: QuestionSet, answers: Sequence[str], hints: Mapping[str, Singles]) -> None:
        self.question_set, self.answer_count, questions = question_set, len(answers), question_set.questions
        self.hints = [hints.get(question.id) for question in questions]
        ids = {answer: n for n, answer in enumerate(answers)}
        # One id more takes the votes for answers outside the vocabulary, and the padding.
        self.voted = np.full((len(questions), max(len(question.answers) for question in questions)), len(answers))
        for row, question in enumerate(questions):
            self.voted[row, : len(question.answers)] = [ids.get(each, len(answers)) for each in question.answers]
        self.vote_weights = torch.tensor([VOTES / len(question.answers) for question in questions])

        self.types = torch.from_numpy(np.unique([question.type for question in questions], return_inverse=True)[1])
        sizes = self.types.bincount()
        self.priors, self.type_votes = torch.zeros(2, len(sizes), len(answers))
        for rows in np.split(np.arange(len(questions)), range(ROWS_AT_ONCE, len(questions), ROWS_AT_ONCE)):
            votes = self._votes(rows)
            self.type_votes.index_add_(0, self.types[rows], votes)
            self.priors.index_add_(0, self.types[rows], soft_target(votes))
        self.base_rates = self.priors.sum(0) / len(questions)
        self.priors /= sizes[:, None]

    def batch(self, rows: Indices) -> tuple[Inputs, Labels]:
        inputs, types = self.question_set.inputs(rows), self.types[rows]
        hints = np.zeros(inputs.region_mask.shape, np.float32)
        for n, row in enumerate(rows):
            if (scores := self.hints[row]) is not None:
                hints[n, : len(scores)] = scores
        votes, content = self._votes(rows), self.question_set.content[rows, : inputs.tokens.shape[1]]
        return inputs, Labels(votes, self.priors[types], self.type_votes[types], torch.from_numpy(hints), content)

    def _votes(self, rows: Indices) -> torch.Tensor:
        voted = torch.from_numpy(self.voted[rows])
        votes = torch.zeros(len(rows), self.answer_count + 1)
        return votes.scatter_add(1, voted, self.vote_weights[rows, None].expand_as(voted))[:, :-1]
