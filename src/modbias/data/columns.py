"""Which of a table's columns holds each field of an item."""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from statistics import fmean
from string import ascii_lowercase

from modbias.data.cells import as_captions, is_blank
from modbias.data.items import Item
from modbias.data.options import LABEL_PARSERS
from modbias.data.table import RawTable, check_row_count, column_name
from modbias.utils.errors import InputError

SAMPLE, SAMPLE_LENGTH = 200, 500  # cells of a column, and characters of each
MOST_NAMED = 3
QUESTION = re.compile(r"[?\uff1f]\W*$|\?\s+(?:please )?(?:answer|reply|respond|choose|select|options|choices)\b", re.I)
WORD = re.compile(r"[^\W\d_]{2,}(?:['\u2019-][^\W\d_]+)*")
UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]{2}")  # Thai, kana and Han: about a word
NOT_PROSE = re.compile(r"^(?:\w+://|[A-Za-z]:\\|[~.]*[\\/]|[{\[][{\[\"'])|\.[A-Za-z]\w{1,3}$")
CAPTION_LIKE = re.compile(r"(?:^|_)(?:caption|title|alt|desc|description|text|summary|headline|sentence)s?(?:_|\d|$)")

Columns = dict[str, tuple[str, ...]]

COLUMNS: Columns = {name: (name,) for name in Item.model_fields} | {
    "media": ("media", "file", "file_name", "image", "video"),
    "caption": ("caption", "captions"),
    "group": ("group", "source_group"),
}
UNREAD = ("start", "end", "more_media", "inline_options")  # --column can only say that the data has none of these
# Passing over one of these would change an audit or a training run without a word.
LOOKALIKES = {
    "caption": ("text", "description", "sentence", "alt_text", "caption_text", "image_caption", "video_caption"),
    "label": ("category", "class", "answer", "target"),
    "question": (),
    "options": ("choices", "candidates"),
    "group": ("group_id",),
    "conflict_caption": (),
}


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


def survey(table: RawTable) -> Survey:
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


def candidate_columns(renamed: Mapping[str, str]) -> Columns:
    """The columns that may hold each field. `renamed` maps fields to a table's own names."""
    for name, column in renamed.items():
        if name in UNREAD:
            if column:
                raise InputError(f"{name!r} cannot be read from a column. Give --column {name}= alone, to go without.")
        elif name not in (known := [*COLUMNS, *LABEL_PARSERS]):
            raise InputError(f"--column names the unknown field {name!r}. Choose from {', '.join(known)}.")
    if len(readings := [name for name in LABEL_PARSERS if name in renamed]) > 1:
        raise InputError(f"--column takes one of {' and '.join(readings)}. Leave the other out.")
    taken = set(map(column_name, renamed.values()))
    free = {name: tuple(column for column in columns if column not in taken) for name, columns in COLUMNS.items()}
    own = {name: renamed[name] for name in COLUMNS if name in renamed}
    own |= {"label": renamed[readings[0]]} if readings else {}
    return free | {name: (column_name(column),) for name, column in own.items()}


def check_columns(
    table: RawTable, found: Survey, columns: Columns, renamed: Mapping[str, str], needs_labels: bool
) -> list[str]:
    """Refuse a table that lacks a column or seems to have misnamed one. Return those that hold one option each."""
    if not (filled := found.filled):
        cause = f"has no item to audit ({table.skipped[0].reason})" if table.skipped else "is empty"
        raise InputError(f"{table.path} {cause}. Add a row per item, with its media, label and caption.")

    absent = {name for name in columns if filled.keys().isdisjoint(columns[name])}
    listing = f"its columns are {', '.join(f'{name!r:.40}' for name in sorted(filled)[:20])}"
    for column in renamed.values():
        if column and column_name(column) not in filled:
            raise InputError(f"{table.path} has no column {column!r}; {listing}. Give one of them to --column.")
    if "media" in absent:
        raise InputError(f"{table.path} has no 'media' column; {listing}. Name the paths with --column media=NAME.")
    if "label" in absent and (needs_labels or "caption" in absent):
        raise InputError(
            f"{table.path} has no 'label' column; {listing}. Name it with --column label=NAME: "
            "data without labels serves only to train captioning."
        )

    if "question" in absent - set(renamed):
        _check_for_questions(table, found, columns, renamed)
    spread = _option_columns(found.named) if "options" in absent - set(renamed) and "question" not in absent else []
    for name in (name for name in LOOKALIKES if name != "label" or name in absent):
        if name not in renamed and (other := _lookalike(name, columns | {"": tuple(spread)}, filled)):
            raise InputError(
                f"{table.path}: {name!r} is missing from rows that have {other!r}. "
                f"Add --column {name}={other} to use that, or --column {name}= to go without."
            )
    return spread


def _check_for_questions(table: RawTable, found: Survey, columns: Columns, renamed: Mapping[str, str]) -> None:
    """Taken for captions or passed over, they would leave their answers to "What is this about?"."""
    suspects = {*set(found.filled).difference(*columns.values()), *(columns["caption"] if "caption" in renamed else ())}
    if asking := next(filter(found.asks, sorted(suspects)), None):
        instead = f" in place of --column caption={asking}" if asking in columns["caption"] else ""
        raise InputError(
            f"{table.path}: {asking!r} holds questions, such as {found.texts[asking][0][:60]!r}. Add "
            f"--column question={asking}{instead} to ask them, or --column question= if the labels do not answer them."
        )


def _option_columns(names: Collection[str]) -> list[str]:
    """Columns such as A, B, C or option_1, option_2, in order."""
    lettered = [name for name in names if re.fullmatch(r"((option|choice|answer)_?|opt_)?[a-z]", name)]
    numbered = [name for name in names if re.fullmatch(r"(option|opt|choice|a)_?\d{1,2}", name)]
    in_turn = zip(sorted(lettered, key=lambda name: name[-1]), ascii_lowercase, strict=False)
    found = sorted(numbered, key=lambda name: (len(name), name)) or [name for name, x in in_turn if name[-1] == x]
    return found if len(found) > 1 else []


def _lookalike(name: str, columns: Columns, filled: Counter[str]) -> str | None:
    """An unused column that seems meant for the field, and fills more rows than the field's own."""
    own = sum(filled[column] for column in columns[name])
    fuller = sorted(column for column in set(filled).difference(*columns.values()) if filled[column] > own)
    misspelt = difflib.get_close_matches(name, [column for column in fuller if not column.endswith("_id")], 1, 0.75)
    return next((column for column in fuller if column in (*LOOKALIKES[name], *misspelt)), None)
