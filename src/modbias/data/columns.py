"""Finding the column that holds each field of an item."""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from statistics import fmean
from string import ascii_lowercase

from modbias.data.cells import as_text, as_texts, is_blank
from modbias.data.items import Item
from modbias.data.media_cells import LISTS, numbered_columns
from modbias.data.options import LABEL_PARSERS
from modbias.data.parts import is_withheld
from modbias.data.proposals import CAPTIONS, LABEL_LIKE, QUESTION, SAMPLE, SAMPLE_LENGTH, Proposer, column_flags
from modbias.data.table import FaultyRow, RawRow, RawTable, check_row_count, column_name
from modbias.utils.errors import InputError

Candidates = dict[str, tuple[str, ...]]  # for each field, the columns that may hold it

COLUMNS: Candidates = {name: (name,) for name in Item.model_fields} | {
    "media": ("media", "file", "file_name", "image", "video"),
    "caption": ("caption", "captions"),
    "group": ("group", "source_group"),
}
# Read only if the whole table lacks the names above, since beside those they mean something else.
OTHER_NAMES: Candidates = {
    "media": ("img", "image_path", "img_path", "video_path", "file_path", "filename", "image_file", "video_file"),
    "label": ("answer", "correct_answer", "correct_choice_idx", "answers"),
    "options": ("choices", "candidates"),
}
MEDIA_IDS = ("image_id", "imageid", "img_id", "video_id", "videoid")  # read if they name files
TYPED = ("label", "other_labels", "conflict_label", "options")  # a number in these may mean a position
TIMES = ("start", "end", "fps")  # read with the media
UNREAD = ("more_media", "inline_options")  # --column can only say that the data has none of these
# Passing over one of these would change an audit or a training run without a word.
LOOKALIKES = {
    "caption": CAPTIONS[1:],
    "label": ("category", "class", "answer", "target"),
    "question": (),
    "options": ("choices", "candidates"),
    "group": ("group_id",),
    "conflict_caption": (),
}

SEVERAL_LABELS = re.compile(r"(?:answer|label)s$")
BARRED = re.compile(r"[^|(\[]+(?:\|[^|(\[]+)+")  # not |x| or P(A|B)

MOST_NAMED = 3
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

    def __init__(self, table: RawTable, candidates: Candidates, renamed: Mapping[str, str], folder: Path) -> None:
        self.path, self.candidates, self.renamed = table.path, dict(candidates), renamed
        self.proposer = Proposer(table, folder)
        self.row_count = 0
        self.filled: Counter[str] = Counter()
        self.texts: dict[str, list[str]] = defaultdict(list)
        self.names: set[str] = set()
        self.fault = ""  # of the first row that could not be parsed
        self._survey(table)
        if not self.filled and self.fault:
            raise InputError(f"{self.path}, {self.fault}.")
        if not self.filled:
            cause = f"has no item to audit ({table.skipped[0].reason})" if table.skipped else "is empty"
            raise InputError(f"{self.path} {cause}. Add a row per item, with its media, label and caption.")

        is_asked = self._has("question") and not self._has("options") and "options" not in renamed
        self.option_columns = _option_columns(self.names) if is_asked else []  # those that hold one option each
        for name in ("media", "label", *(["options"] if is_asked and not self.option_columns else [])):
            is_named = name in renamed or (name == "label" and not renamed.keys().isdisjoint(LABEL_PARSERS))
            if not is_named and not self._has(name) and (other := next(self._other_names(name), None)):
                self.candidates[name] = (other,)
        if is_asked and not self.option_columns and not self._has("options") and self._has("label"):
            answers = _numbered(self.names.difference(*self.candidates.values()), "answer|ans")
            if answers and self.proposer.are_options(answers, self.candidates["label"][0]):
                self.option_columns = answers
        self.absent = {name for name in self.candidates if not self._has(name)}
        self.unused = set(self.filled).difference(*self.candidates.values(), self.option_columns)
        media = {*self.unused, *self.candidates["media"]}
        self.media_columns = [] if "more_media" in renamed else numbered_columns(media)
        self._read = [(name, each) for name in self.candidates for each in self.candidates[name] if each in self.filled]
        labels = (*self.candidates["label"], *self.candidates["other_labels"]) if self._has("question") else ()
        self._barred = set(filter(SEVERAL_LABELS.search, labels))  # where | is between accepted answers
        self._require_columns()

    def _survey(self, table: RawTable) -> None:
        sampled: set[str] = set()
        for place, row in table.rows():
            self.row_count += 1
            if isinstance(row, FaultyRow):
                self.fault = self.fault or f"{place}: {row.fault}"
            check_row_count(self.path, self.row_count)
            self.names.update(row)
            self.filled.update(filled := [name for name, cell in row.items() if not is_blank(cell)])
            for name in () if sampled.issuperset(filled) else set(filled) - sampled:
                self.texts[name] += [t[:SAMPLE_LENGTH] for t in as_texts(row[name])[:1] if isinstance(t, str)]
                if self.filled[name] >= SAMPLE:
                    sampled.add(name)

    def _has(self, name: str) -> bool:
        return not self.filled.keys().isdisjoint(self.candidates[name])

    def _other_names(self, name: str) -> Iterator[str]:
        free = set(self.filled).difference(*self.candidates.values())
        if name == "media":
            yield from (*(each for each in LISTS if each in free), *numbered_columns(free))
        yield from (each for each in OTHER_NAMES[name] if each in free)
        if name == "media":
            yield from self.proposer.naming_files(free.intersection(MEDIA_IDS))

    def is_unlabelled(self) -> bool:
        """Whether the table goes without labels. Refuse it if a column of another name seems to hold them."""
        if "label" not in self.absent or "label" in self.renamed:
            return "label" in self.absent
        if other := next(filter(LABEL_LIKE.fullmatch, sorted(self.unused)), None):
            raise self._lookalike("label", self._proposal().get("label", other))
        if "label" in self.names.intersection(self.candidates["label"]):
            raise InputError(f"{self.path}: the 'label' column is empty. Fill it or add --column label= to go without.")
        return True

    def require_labels(self, *, or_captions: bool) -> None:
        if "label" in self.absent and (not or_captions or "caption" in self.absent):
            raise InputError(
                f"{self.path} has no 'label' column; {self._listing()}. {self._advice('label')}: "
                "data without labels serves only to train, and for an audit."
            )

    def refuse_unread(self) -> None:
        """Refuse a column that no field reads, or labels that are none, if that would change the results."""
        if "question" in self.absent and "question" not in self.renamed:
            self._refuse_unasked_questions()
        if "question" not in self.absent and "options" not in self.renamed and not self.option_columns:
            self._refuse_unread_options()
        if "label" not in self.absent and "options" in self.absent and not self.option_columns:
            self._refuse_withheld_labels()
        self._refuse_lookalikes()

    def fields(self, row: RawRow) -> RawRow:
        """Return a row's filled cells under the names of their fields."""
        if isinstance(row, FaultyRow):
            raise ValueError(row.fault)
        fields: RawRow = {}
        for name, column in self._read:
            if is_blank(cell := row.get(column)):
                continue
            if column in self._barred and isinstance(cell, str) and BARRED.fullmatch(cell):
                cell = cell.split("|")
            if name not in fields:
                fields[name] = cell if name in TYPED else as_text(cell)
            elif name == "media" and as_text(cell) != fields[name]:
                first = next(each for each in self.candidates[name] if not is_blank(row.get(each)))
                raise ValueError(f"{first!r} and {column!r} both name media; choose with --column media=NAME")
        if self.option_columns and not is_blank(options := [row.get(column) for column in self.option_columns]):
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
        for name, column in self.renamed.items():
            if column and column_name(column) not in self.filled:
                close = difflib.get_close_matches(column_name(column), self.proposer.columns, 1)
                advice = f"Try {column_flags({name: close[0]})}" if close else "Give one of them to --column"
                raise InputError(f"{self.path} has no column {column!r}; {listing}. {advice}.")
        if "media" in self.absent:
            raise InputError(f"{self.path} has no 'media' column; {listing}. {self._advice('media')}.")

    def _proposal(self) -> dict[str, str]:
        missing = self.absent - self.renamed.keys() - ({"options"} if self.option_columns else set())
        return self.proposer.propose(missing, taken=set(self.filled) - self.unused)

    def _advice(self, name: str) -> str:
        """Propose columns for all missing fields at once, so that the next run does not stop for another."""
        proposal = self._proposal()
        return f"Try {column_flags(proposal)}" if name in proposal else f"Name it with --column {name}=NAME"

    def _refuse_unasked_questions(self) -> None:
        """Refuse questions that no field reads as such, since their labels would answer "What is this about?"."""
        captions = self.candidates["caption"] if "caption" in self.renamed else ()
        if column := next(filter(self._holds_questions, sorted(self.unused.union(captions))), None):
            instead = f" in place of --column caption={column}" if column in captions else ""
            raise InputError(
                f"{self.path}: {column!r} holds questions, such as {self.texts[column][0][:60]!r}. Add --column "
                f"question={column}{instead} to ask them, or --column question= if the labels do not answer them."
            )

    def _refuse_unread_options(self) -> None:
        """Refuse options under another name. Letters would be offered, or the first option taken for the label."""
        if "options" not in self.absent or "label" in self.absent:
            return
        if found := self.proposer.unread_options(self.candidates["label"][0], self.unused):
            raise InputError(
                f"{self.path}: {found['options']!r} seems to hold options, and {found['label']!r} to name the right "
                f"one. Add {column_flags(found)} to ask them, or --column options= to go without."
            )

    def _refuse_withheld_labels(self) -> None:
        column = self.candidates["label"][0]
        if all(is_withheld(row.get(column)) for _, row in self.proposer.table.rows()):
            raise InputError(
                f"{self.path}: the answers in {column!r} are withheld, since each is a mark such as '?' or 'hidden'. "
                "Take a split that has answers, or add --column label= to go without."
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
    lettered = [name for name in names if re.fullmatch(r"((option|choice|answer)_?|opt_)?[a-z]|opt?[a-h]", name)]
    in_turn = zip(sorted(lettered, key=lambda name: name[-1]), ascii_lowercase, strict=False)
    found = _numbered(names, "option|opt|choice|a") or [name for name, x in in_turn if name[-1] == x]
    return found if len(found) > 1 else []


def _numbered(names: Collection[str], words: str) -> list[str]:
    found = (name for name in names if re.fullmatch(rf"({words})_?\d{{1,2}}", name))
    return sorted(found, key=lambda name: (len(name), name))


def _count_words(text: str) -> int:
    """Count the words of prose. An id, a number, a date, a path or an address has none."""
    if NOT_PROSE.search(text.strip()):
        return 0
    tokens = text.split()
    words = sum(bool(WORD.fullmatch(token.strip(".,;:!?\"'()[]"))) for token in tokens)
    return max(words if 2 * words > len(tokens) else 0, len(UNSPACED.findall(text)))
