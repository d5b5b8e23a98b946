"""A first pass over a table: how full each column is, and what kind of text it holds."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from statistics import fmean

from modbias.data.cells import as_captions, is_blank
from modbias.data.table import Table, check_row_count

SAMPLE, SAMPLE_LENGTH = 200, 500  # cells of a column, and characters of each
MOST_NAMED = 3
QUESTION = re.compile(r"[?\uff1f]\W*$|\?\s+(?:please )?(?:answer|reply|respond|choose|select|options|choices)\b", re.I)
WORD = re.compile(r"[^\W\d_]{2,}(?:['\u2019-][^\W\d_]+)*")
UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]{2}")  # Thai, kana and Han: about a word
NOT_PROSE = re.compile(r"^(?:\w+://|[A-Za-z]:\\|[~.]*[\\/]|[{\[][{\[\"'])|\.[A-Za-z]\w{1,3}$")
CAPTION_LIKE = re.compile(r"(?:^|_)(?:caption|title|alt|desc|description|text|summary|headline|sentence)s?(?:_|\d|$)")


@dataclass
class Survey:
    rows: int = 0
    named: set[str] = field(default_factory=set)
    filled: Counter[str] = field(default_factory=Counter)
    texts: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # the first of each column

    def asks(self, column: str) -> bool:
        """Whether most rows have a question there."""
        texts = self.texts[column]
        return 2 * self.filled[column] > self.rows and 2 * sum(map(bool, map(QUESTION.search, texts))) > len(texts)

    def worded(self, columns: Collection[str]) -> list[str]:
        """A few of the columns that could hold captions, likeliest first."""
        ranked = []
        for column in columns:
            texts, by_name = self.texts[column], bool(CAPTION_LIKE.search(column))
            counts = list(map(_count_words, texts))
            # Lone words are mostly categories, and a text that all rows share is a licence or a source.
            is_prose = 2 * sum(count >= (1 if by_name else 2) for count in counts) > len(counts)
            if is_prose and len(set(texts)) >= min(2, self.rows) and not self.asks(column):
                ranked.append((not by_name, -fmean(counts) * self.filled[column], column))
        return [column for *_, column in sorted(ranked)[:MOST_NAMED]]


def survey(table: Table) -> Survey:
    found = Survey()
    for _, row in table.rows():
        found.rows += 1
        check_row_count(table.path, found.rows)
        found.named.update(row)
        for name, value in row.items():
            if not is_blank(value):
                found.filled[name] += 1
                if found.filled[name] <= SAMPLE:
                    found.texts[name] += [t[:SAMPLE_LENGTH] for t in as_captions(value)[:1] if isinstance(t, str)]
    return found


def _count_words(text: str) -> int:
    """0 for an id, a number, a date, a path or an address."""
    if NOT_PROSE.search(text.strip()):
        return 0
    tokens = text.split()
    words = sum(bool(WORD.fullmatch(token.strip(".,;:!?\"'()[]"))) for token in tokens)
    return max(words if 2 * words > len(tokens) else 0, len(UNSPACED.findall(text)))
