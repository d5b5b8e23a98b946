"""Questions as tokens, and GloVe's vectors for them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors
from torch import Tensor

from modbias.utils.errors import InputError

UNKNOWN, START = "[UNK]", "[CLS]"
MAX_WORDS, MAX_WORD_PIECES = 14, 20  # UpDn's and LXMERT's
WORD_SIZE = 300
MAX_GLOVE_LINE = 100_000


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


def read_glove(path: Path, vocabulary: dict[str, int]) -> dict[int, list[float]]:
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
