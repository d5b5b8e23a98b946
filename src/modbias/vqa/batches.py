"""Questions as tensors: their tokens, their labels and their batches."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import torch
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors
from torch import Tensor

from modbias.training.trainer import Indices, prefetch
from modbias.utils.errors import InputError
from modbias.utils.stats import Singles
from modbias.vqa.data.records import VOTES, VqaQuestion
from modbias.vqa.data.splits import commonest_first
from modbias.vqa.features.regions import Regions, gather
from modbias.vqa.methods.base import Labels, Network, soft_target
from modbias.vqa.model import Inputs

UNKNOWN, START = "[UNK]", "[CLS]"
MAX_WORDS = 14  # UpDn's
MAX_ANSWERS = 5000
ROWS_AT_ONCE = 4096


def word_tokenizer(questions: Iterable[str], fewest_uses: int, with_start: bool) -> Tokenizer:
    """Build a tokenizer of the questions' whole words. `with_start` opens every text with [CLS], as LXMERT needs."""
    normalizer = normalizers.Sequence([normalizers.NFKC(), normalizers.Lowercase()])
    splitter = pre_tokenizers.Split(Regex(r"\W+"), "removed")
    uses = Counter(word for text in questions for word, _ in splitter.pre_tokenize_str(normalizer.normalize_str(text)))
    known = [UNKNOWN, START, *sorted(word for word in uses if uses[word] >= fewest_uses)]
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(known)}, UNKNOWN))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, splitter
    if with_start:
        tokenizer.post_processor = processors.TemplateProcessing(f"{START} $A", special_tokens=[(START, 1)])
    return to_length(tokenizer, MAX_WORDS + 1 if with_start else MAX_WORDS)


def to_length(tokenizer: Tokenizer, length: int) -> Tokenizer:
    tokenizer.enable_truncation(length)
    tokenizer.enable_padding(length=length)
    return tokenizer


def tokenize(tokenizer: Tokenizer, texts: Sequence[str], types: Sequence[str]) -> tuple[Tensor, Tensor, Tensor]:
    """Return the tokens, their attention mask, and a mask of the words that follow each question's type."""
    layers = np.zeros((3, len(texts), len(tokenizer.encode(""))), np.int32)
    for n, (text, kind) in enumerate(zip(texts, types, strict=True)):
        encoding = tokenizer.encode(text)
        start = len(kind) if " ".join(text.lower().split()).startswith(kind) else 0
        content = [left >= start and text[left:right].isalnum() for left, right in encoding.offsets]
        layers[:, n] = encoding.ids, encoding.attention_mask, content
    tokens, attention_mask, is_content = torch.from_numpy(layers)
    return tokens.long(), attention_mask.bool(), is_content.bool()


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
        for rows, inputs in prefetch(lambda rows: (rows, self.inputs(rows).to(device)), batches, device):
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
