"""Questions as batches."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from tokenizers import Tokenizer

from modbias.training.trainer import Indices, loaded
from modbias.utils.errors import InputError
from modbias.utils.stats import Singles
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
    answers = sorted((answer for answer in uses if uses[answer] >= fewest_uses), key=lambda each: (-uses[each], each))
    if len(answers) < 2:
        raise InputError(f"Fewer than two answers occur {fewest_uses} times in training. Give more questions.")
    return answers[:MAX_ANSWERS]


class QuestionSet:
    """What a model may see of some questions."""

    def __init__(self, questions: Sequence[VqaQuestion], tokenizer: Tokenizer, regions: Mapping[str, Regions]) -> None:
        self.words = tokenize(tokenizer, [each.text for each in questions], [each.type for each in questions])
        self.pictures = [regions[question.image] for question in questions]

    def __len__(self) -> int:
        return len(self.pictures)

    def inputs(self, rows: Indices) -> Inputs:
        tokens, attention_mask, _ = self.trimmed_words(rows)
        picture = map(torch.from_numpy, gather([self.pictures[row] for row in rows]))
        return Inputs(tokens.long(), attention_mask.bool(), *picture)

    def predict(self, network: Network, batch_size: int, device: torch.device) -> Iterator[tuple[str, Singles]]:
        """Each question's answer and attention, in full precision."""
        answers = network.model.config.answers
        batches = np.split(np.arange(len(self)), range(batch_size, len(self), batch_size))
        for inputs in loaded(lambda rows: self.inputs(rows).to(device), batches, device):
            with torch.no_grad():
                scores, attention = network.eval()(inputs)
            if not scores.isfinite().all():
                raise InputError("The model's scores are not finite on some questions. Check their features for NaN.")
            for top, weights in zip(scores.argmax(1).tolist(), attention.cpu().numpy(), strict=True):
                yield answers[top], weights

    def trimmed_words(self, rows: Indices) -> torch.Tensor:
        words = self.words[:, rows]
        return words[..., : int(words[1].sum(1).max())]


class TrainingSet:
    """Training questions with their labels. Votes are kept sparse: a full matrix would take 4 GB on VQA-CP."""

    def __init__(
        self, questions: Sequence[VqaQuestion], asked: QuestionSet, answers: Sequence[str], hints: Mapping[str, Singles]
    ) -> None:
        self.asked, self.answer_count = asked, len(answers)
        self.hints = [hints.get(question.id) for question in questions]
        places = {answer: place for place, answer in enumerate(answers)}
        # One place more takes the votes for answers outside the vocabulary, and the padding.
        self.voted = np.full((len(questions), max(len(question.answers) for question in questions)), len(answers))
        for row, question in enumerate(questions):
            self.voted[row, : len(question.answers)] = [places.get(each, len(answers)) for each in question.answers]
        self.worth = torch.tensor([VOTES / len(question.answers) for question in questions])

        self.types = torch.from_numpy(np.unique([question.type for question in questions], return_inverse=True)[1])
        sizes = self.types.bincount()
        self.priors, self.type_votes = torch.zeros(2, len(sizes), len(answers))
        for start in range(0, len(questions), ROWS_AT_ONCE):
            rows = np.arange(start, min(start + ROWS_AT_ONCE, len(questions)))
            self.type_votes.index_add_(0, self.types[rows], votes := self._votes(rows))
            self.priors.index_add_(0, self.types[rows], soft_target(votes))
        self.base_rates = self.priors.sum(0) / len(questions)
        self.priors /= sizes[:, None]

    def batch(self, rows: Indices) -> tuple[Inputs, Labels]:
        inputs, types = self.asked.inputs(rows), self.types[rows]
        hints = np.zeros(inputs.region_mask.shape, np.float32)
        for place, row in enumerate(rows):
            if (scores := self.hints[row]) is not None:
                hints[place, : len(scores)] = scores
        content = self.asked.trimmed_words(rows)[2].bool()
        labels = self._votes(rows), self.priors[types], self.type_votes[types], torch.from_numpy(hints), content
        return inputs, Labels(*labels)

    def _votes(self, rows: Indices) -> torch.Tensor:
        voted = torch.from_numpy(self.voted[rows])
        votes = torch.zeros(len(rows), self.answer_count + 1)
        return votes.scatter_add(1, voted, self.worth[rows, None].expand_as(voted))[:, :-1]
