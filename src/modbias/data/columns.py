"""Finding the column that holds each field of an item."""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from statistics import fmean
from string import ascii_lowercase

from modbias.data.cells import as_text, as_texts, is_blank
from modbias.data.items import Item
from modbias.data.media_cells import LISTS, numbered_columns
from modbias.data.options import LABEL_PARSERS
from modbias.data.table import RawRow, RawTable, check_row_count, column_name
from modbias.utils.errors import InputError

Candidates = dict[str, tuple[str, ...]]  # for each field, the columns that may hold it

COLUMNS: Candidates = {name: (name,) for name in Item.model_fields} | {
    "media": ("media", "file", "file_name", "image", "video"),
    "caption": ("caption", "captions"),
    "group": ("group", "source_group"),
}
TIMES = ("start", "end", "fps")  # read with the media
UNREAD = ("more_media", "inline_options")  # --column can only say that the data has none of these
# Passing over one of these would change an audit or a training run without a word.
LOOKALIKES = {
    "caption": ("text", "description", "sentence", "alt_text", "caption_text", "image_caption", "video_caption"),
    "label": ("category", "class", "answer", "target"),
    "question": (),
    "options": ("choices", "candidates"),
    "group": ("group_id",),
    "conflict_caption": (),
}
LABEL_LIKE = re.compile(
    r"(?:(?:true|correct|gold|gt|class)_)?(?:labels?|class(?:es)?|categor(?:y|ies)|answers?|target|gt|ground_?truth)"
    r"(?:_?(?:name|text|id|idx|index)s?)?"
)

SAMPLE, SAMPLE_LENGTH = 200, 500  # cells of a column, and characters of each
MOST_NAMED = 3
QUESTION = re.compile(r"[?\uff1f]\W*$|\?\s+(?:please )?(?:answer|reply|respond|choose|select|options|choices)\b", re.I)
WORD = re.compile(r"[^\W\d_]{2,}(?:['\u2019-][^\W\d_]+)*")
UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]{2}")  # Thai, kana and Han: about a word
NOT_PROSE = re.compile(r"^(?:\w+://|[A-Za-z]:\\|[~.]*[\\/]|[{\[][{\[\"'])|\.[A-Za-z]\w{1,3}$")
CAPTION_LIKE = re.compile(r"(?:^|_)(?:caption|title|alt|desc|description|text|summary|headline|sentence)s?(?:_|\d|$)")


def candidate_columns(renamed: Mapping[str, str]) -> Candidates:
    """Return the columns that may hold each field. `renamed` is the --column option."""
    known = [*COLUMNS, *TIMES, *LABEL_PARSERS]
    for name, column in renamed.items():
        if name in UNREAD and column:
            raise InputError(f"{name!r} cannot be read from a column. Give --column {name}= alone, to go without.")
        if name not in (*known, *UNREAD):
            raise InputError(f"--column names the unknown field {name!r}. Choose from {', '.join(known)}.")
    if len(parsers := [name for name in LABEL_PARSERS if name in renamed]) > 1:
        raise InputError(f"--column takes one of {' and '.join(parsers)}. Leave the other out.")
    taken = set(map(column_name, renamed.values()))
    free = {name: tuple(column for column in columns if column not in taken) for name, columns in COLUMNS.items()}
    chosen = {name: (column_name(renamed[name]),) for name in COLUMNS if name in renamed}
    if parsers:
        chosen["label"] = (column_name(renamed[parsers[0]]),)
    return free | chosen


class ColumnMap:
    """Where a table keeps each field. One pass over it finds how full each column is, and samples its text."""

    def __init__(self, table: RawTable, candidates: Candidates, renamed: Mapping[str, str]) -> None:
        self.path, self.candidates, self.renamed = table.path, candidates, renamed
        self.row_count = 0
        self.filled: Counter[str] = Counter()
        self.texts: dict[str, list[str]] = defaultdict(list)
        self.names: set[str] = set()
        for _, row in table.rows():
            self.row_count += 1
            check_row_count(self.path, self.row_count)
            self.names.update(row)
            for name in (name for name in row if not is_blank(row[name])):
                self.filled[name] += 1
                if self.filled[name] <= SAMPLE:
                    self.texts[name] += [t[:SAMPLE_LENGTH] for t in as_texts(row[name])[:1] if isinstance(t, str)]
        if not self.filled:
            cause = f"has no item to audit ({table.skipped[0].reason})" if table.skipped else "is empty"
            raise InputError(f"{self.path} {cause}. Add a row per item, with its media, label and caption.")

        if "media" not in renamed and self.filled.keys().isdisjoint(candidates["media"]):
            free = set(self.filled).difference(*candidates.values())
            several = [*(name for name in LISTS if name in free), *numbered_columns(free)]
            self.candidates = candidates = candidates | {"media": tuple(several[:1])}
        self.absent = {name for name, columns in candidates.items() if self.filled.keys().isdisjoint(columns)}
        self.unused = set(self.filled).difference(*candidates.values())
        self.media_columns = [] if "more_media" in renamed else numbered_columns({*self.unused, *candidates["media"]})
        self.option_columns: list[str] = []  # those that hold one option each
        self._require_columns()
        if "options" in self.absent and "options" not in renamed and "question" not in self.absent:
            self.option_columns = _option_columns(self.names)
            self.unused -= set(self.option_columns)

    def is_unlabelled(self) -> bool:
        """Whether the table goes without labels. Refuse it if a column of another name seems to hold them."""
        if "label" not in self.absent or "label" in self.renamed:
            return "label" in self.absent
        if other := next(filter(LABEL_LIKE.fullmatch, sorted(self.unused)), None):
            raise self._lookalike("label", other)
        if "label" in self.names.intersection(self.candidates["label"]):
            raise InputError(f"{self.path}: the 'label' column is empty. Fill it or add --column label= to go without.")
        return True

    def require_labels(self, *, or_captions: bool) -> None:
        if "label" in self.absent and (not or_captions or "caption" in self.absent):
            raise InputError(
                f"{self.path} has no 'label' column; {self._listing()}. Name it with --column label=NAME: "
                "data without labels serves only to train captioning, and for an audit."
            )

    def refuse_unread(self) -> None:
        """Refuse a column that no field reads, if passing over it would change the results."""
        if "question" in self.absent and "question" not in self.renamed:
            self._refuse_unasked_questions()
        self._refuse_lookalikes()

    def fields(self, row: RawRow) -> RawRow:
        """Return a row's filled cells under the names of their fields."""
        fields = {}
        for name, candidates in self.candidates.items():
            given = [column for column in candidates if not is_blank(row.get(column))]
            if name == "media" and any(row[column] != row[given[0]] for column in given):
                raise ValueError(f"{given[0]!r} and {given[-1]!r} both name media; choose with --column media=NAME")
            if given:
                fields[name] = as_text(row[given[0]])
        if not is_blank(options := [row.get(column) for column in self.option_columns]):
            fields["options"] = options
        return fields

    def unused_text(self) -> list[str]:
        """Name a few unused columns that could hold captions, likeliest first."""
        ranked = []
        for column in self.unused:
            texts, by_name = self.texts[column], bool(CAPTION_LIKE.search(column))
            counts = list(map(_count_words, texts))
            # Lone words are mostly categories, and a text that all rows share is a licence or a source.
            is_prose = 2 * sum(count >= (1 if by_name else 2) for count in counts) > len(counts)
            if is_prose and len(set(texts)) >= min(2, self.row_count) and not self._holds_questions(column):
                ranked.append((not by_name, -fmean(counts) * self.filled[column], column))
        return [column for *_, column in sorted(ranked)[:MOST_NAMED]]

    def _holds_questions(self, column: str) -> bool:
        questions = list(filter(QUESTION.search, self.texts[column]))
        return 2 * self.filled[column] > self.row_count and 2 * len(questions) > len(self.texts[column])

    def _listing(self) -> str:
        return f"its columns are {', '.join(f'{name!r:.40}' for name in sorted(self.filled)[:20])}"

    def _require_columns(self) -> None:
        listing = self._listing()
        for column in self.renamed.values():
            if column and column_name(column) not in self.filled:
                raise InputError(f"{self.path} has no column {column!r}; {listing}. Give one of them to --column.")
        if "media" in self.absent:
            raise InputError(f"{self.path} has no 'media' column; {listing}. Name the paths with --column media=NAME.")

    def _refuse_unasked_questions(self) -> None:
        """Refuse questions that no field reads as such, since their labels would answer "What is this about?"."""
        captions = self.candidates["caption"] if "caption" in self.renamed else ()
        if column := next(filter(self._holds_questions, sorted(self.unused.union(captions))), None):
            instead = f" in place of --column caption={column}" if column in captions else ""
            raise InputError(
                f"{self.path}: {column!r} holds questions, such as {self.texts[column][0][:60]!r}. Add --column "
                f"question={column}{instead} to ask them, or --column question= if the labels do not answer them."
            )

    def _refuse_lookalikes(self) -> None:
        """Refuse an unused column that seems meant for a field, and fills more rows than the field's own."""
        for name, synonyms in LOOKALIKES.items():
            if name in self.renamed or (name == "label" and name not in self.absent):
                continue
            own = sum(self.filled[column] for column in self.candidates[name])
            fuller = sorted(column for column in self.unused if self.filled[column] > own)
            misspelt = difflib.get_close_matches(name, [each for each in fuller if not each.endswith("_id")], 1, 0.75)
            if other := next((column for column in fuller if column in (*synonyms, *misspelt)), None):
                raise self._lookalike(name, other)

    def _lookalike(self, name: str, other: str) -> InputError:
        return InputError(
            f"{self.path}: {name!r} is missing from rows that have {other!r}. "
            f"Add --column {name}={other} to use that, or --column {name}= to go without."
        )


def _option_columns(names: Collection[str]) -> list[str]:
    """Find columns such as A, B, C or option_1, option_2, in order."""
    lettered = [name for name in names if re.fullmatch(r"((option|choice|answer)_?|opt_)?[a-z]", name)]
    numbered = [name for name in names if re.fullmatch(r"(option|opt|choice|a)_?\d{1,2}", name)]
    in_turn = zip(sorted(lettered, key=lambda name: name[-1]), ascii_lowercase, strict=False)
    found = sorted(numbered, key=lambda name: (len(name), name)) or [name for name, x in in_turn if name[-1] == x]
    return found if len(found) > 1 else []


def _count_words(text: str) -> int:
    """Count the words of prose. An id, a number, a date, a path or an address has none."""
    if NOT_PROSE.search(text.strip()):
        return 0
    tokens = text.split()
    words = sum(bool(WORD.fullmatch(token.strip(".,;:!?\"'()[]"))) for token in tokens)
    return max(words if 2 * words > len(tokens) else 0, len(UNSPACED.findall(text)))
