"""A row's question, options and labels, as the fields of an item."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import filterfalse
from typing import Any

from modbias.data import options
from modbias.data.cells import LeftOut, as_options, as_text, as_texts, is_number
from modbias.data.inline_options import split_question
from modbias.data.labels import are_opposites, spelling
from modbias.data.options import Answer, LabelParser, Options
from modbias.data.referring import in_any_order
from modbias.data.table import RawRow
from modbias.utils.config import MAX_PASSAGE, one_line

MOST_LABELS = 1000


class AnswerReader:
    """Reads the answers of one table. Set `parser` to what `options.infer_parser` makes of its `evidence`."""

    def __init__(self, label_names: Mapping[str, str], *, reads_inline: bool, has_letters: bool) -> None:
        self.label_names, self.reads_inline, self.has_letters = label_names, reads_inline, has_letters
        self.parser: LabelParser = options.text_first

    def evidence(self, place: str, fields: RawRow) -> Iterator[Answer]:
        """Yield each label of a row with the options that it should name one of."""
        if "pair_kind" in fields or not (labels := self._labels(fields.get("label"))):
            return
        _, given, is_lettered = self._options(fields, labels)
        cell = fields.get("options")
        are_texts = isinstance(cell, list) and not any(map(is_number, cell))
        is_position = are_texts and is_number(fields["label"])
        for label in [labels[0], *self._labels(fields.get("conflict_label"))] if given else ():
            yield Answer(place, label, given, is_position or (is_lettered and not label[0].isdecimal()))

    def fields(self, fields: RawRow) -> RawRow:
        """Return the fields, with each label replaced by the text of the option that it names.

        Raises:
            LeftOut: The row cannot be asked as it was meant.
            ValueError: The row is faulty.
        """
        read, labels = dict(fields), self._labels(fields.get("label"))
        if "label" in fields and not labels:
            raise LeftOut("its list of labels is empty")
        if labels and "other_labels" in fields:
            labels += self._labels(fields["other_labels"])
        if len(labels) > 1 and "question" not in fields:
            raise ValueError("it has several labels, which only a question can have; add 'question', or give one label")
        if len(rivals := self._labels(fields.get("conflict_label"))) > 1:
            raise ValueError("'conflict_label' has the wrong type; give one text")
        read["question"], given, _ = self._options(fields, labels)
        read["options"] = None
        if len(given) == 1 and isinstance(fields.get("options"), str):
            raise ValueError("'options' holds one option; put | or a line break between them, as in red|green")
        if given:
            is_pair = "pair_kind" in fields  # a conflict data set's rows are asked as they were written
            parser = options.text_first if is_pair else self.parser
            shown = given if is_pair else in_any_order(given, str(read["question"]))
            labels, rivals = _named(labels, given, shown, parser), rivals and _named(rivals, given, shown, parser)
            offered = dict.fromkeys(shown.values())
            read["options"] = list(filterfalse(labels[1:].__contains__, offered))
        if labels:
            read["label"] = labels[0]
        read["other_labels"], read["conflict_label"] = labels[1:] or None, rivals[0] if rivals else None
        return read

    def _labels(self, cell: Any) -> list[str]:
        """Read a label, or a list of accepted answers. The commonest comes first."""
        if cell is None:
            return []
        if not isinstance(cell, list) and "[" not in str(cell):
            return [self._label(cell)]
        listed = as_texts(cell)
        if len(listed) > 1 and all(map(is_number, listed)):
            raise ValueError("'label' is a list of numbers, such as a box or a vector; give the answer itself")
        if len(listed) > MOST_LABELS:
            raise ValueError(f"'label' lists over {MOST_LABELS:,} answers; give those that are right")
        texts = [self._label(each.get("answer") if isinstance(each, dict) else each) for each in listed]
        if len(texts) < 2:
            return texts
        votes, spellings = Counter(map(spelling, texts)), dict[str, str]()
        for text, _ in Counter(texts).most_common():
            spellings.setdefault(spelling(text), text)
        (best, most), *others = votes.most_common()
        if any(count == most and are_opposites(best, other) for other, count in others):
            raise LeftOut("its answers say yes as often as no")
        return [spellings[each] for each in (best, *(other for other, _ in others if not are_opposites(best, other)))]

    def _label(self, cell: Any) -> str:
        if not isinstance(text := as_text(cell), str) or not (text := one_line(text)):
            raise ValueError("'label' has the wrong type; give one text, or a list of accepted answers")
        return self.label_names.get(text) or self.label_names.get(text.removesuffix(".0")) or text

    def _options(self, fields: RawRow, labels: list[str]) -> tuple[Any, Options, bool]:
        """Return the question without any options, those without their letters, and whether they had letters."""
        question, cell = fields.get("question"), fields.get("options")
        if question is None and cell is None:
            return None, {}, False
        written = {} if cell is None else as_options(cell)
        if "pair_kind" in fields:
            return question, written, False
        given = options.without_letters(written)
        is_checked = self.reads_inline and isinstance(question, str) and len(question) <= MAX_PASSAGE
        if is_checked and (split := split_question(str(question), given, labels)):
            return *split, True
        return question, given, self.has_letters or isinstance(cell, dict) or given is not written


def _named(labels: list[str], given: Options, shown: Options, parser: LabelParser) -> list[str]:
    """Replace labels by the options that they name. Any further accepted answers follow those."""
    keys = {label: parser(label, given) or options.by_spelling(label, given) for label in labels}
    named = [shown[key] for key in keys.values() if key is not None]
    if labels and not named:
        raise ValueError(f"{labels[0]!r:.80} is not among the options; {options.advice(parser)}")
    return list(dict.fromkeys(named + [label for label, key in keys.items() if key is None]))
