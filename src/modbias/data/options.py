"""An item's options, and which one its label names: by text, by letter or by position."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from string import ascii_lowercase
from typing import NamedTuple

from modbias.data.labels import spelling
from modbias.utils.errors import InputError

Options = dict[str, str]  # by the letter, or key, that a label may name them with
LabelParser = Callable[[str, Options], str | None]  # gives the option's key

LETTERED = re.compile(r"(?:\(([a-z])\)|\[([a-z])\]|([a-z])(?:\)|\.(?= |\w\w)|:(?= ))) ?(?!(?:and|or|only)\b)(.+)", re.I)
LETTER_AT = {first: dict(enumerate(ascii_lowercase, start=first)) for first in (0, 1)}
ENOUGH = 10_000  # labels, after which one way to read them that fits best is taken
ODD_SHARE = 0.05  # of the labels: a lead this small could come from odd rows


class Numbered(Options):
    """Options that a question lists with numbers, from `first` on."""

    def __init__(self, options: Options, first: int) -> None:
        super().__init__(options)
        self.first = first


def split_letter(text: str) -> tuple[str, str]:
    """Split "(B) green" into b and green. Without a letter, the first is empty."""
    match = LETTERED.fullmatch(text)
    return ((match[1] or match[2] or match[3]).lower(), match[4]) if match else ("", text)


def without_letters(options: Options) -> Options:
    """Strip the options' own letters if they all carry one, from A on: "E. coli" is a name."""
    if not options or not all(map(LETTERED.fullmatch, options.values())):
        return options
    split = dict(map(split_letter, options.values()))
    return split if split.keys() == set(ascii_lowercase[: len(options)]) and len(set(split.values())) > 1 else options


def bare_letter(label: str) -> str:
    """Reduce "(B)" or "The answer is B." to b."""
    return label.lower().removeprefix("the answer is").removeprefix("answer:").removeprefix("option ").strip("()[].: ")


def by_text(label: str, options: Options) -> str | None:
    letter, text = split_letter(label)
    if options.get(letter) == text:  # "A. red"
        return letter
    for key, option in options.items():
        if option == label:
            return key
    letter = bare_letter(label)
    return next((key for key, option in options.items() if len(option) == 1 and option.lower() == letter), None)


def by_spelling(label: str, options: Options) -> str | None:
    """Find "red" for "RED" or "Red.", unless several options are spelt so. Numbers and letters stay as typed."""
    if len(label) < 2 or not any(map(str.isalpha, label)):
        return None
    same = {option: key for key, option in options.items() if spelling(option) == spelling(label)}
    return same.popitem()[1] if len(same) == 1 else None


def by_letter(label: str, options: Options) -> str | None:
    return letter if (letter := bare_letter(label)) in options else None


def by_position(first: int, label: str, options: Options) -> str | None:
    whole, _, fraction = label.partition(".")  # a data frame with a gap writes 2.0
    if not whole.isdecimal() or len(whole) > 2 or fraction.strip("0"):
        return None
    return letter if (letter := LETTER_AT[first].get(int(whole))) in options else None


def by_text_or_letter(label: str, options: Options) -> str | None:
    found = {name: key for name in (TEXT, LETTER) if (key := LABEL_PARSERS[name](label, options))}
    if len(set(found.values())) > 1:
        raise ValueError(f"{_in_doubt(label, options, found)}, and other rows use both. Write every label one way")
    return next(iter(found.values()), None)


def text_first(label: str, options: Options) -> str | None:
    """Parse a label as a text or, failing that, as a letter."""
    return by_text(label, options) or by_letter(label, options)


def letter_first(label: str, options: Options) -> str | None:
    return by_letter(label, options) or by_text(label, options)


# By the field that --column takes in place of `label`, to say how it is read.
TEXT, LETTER, FROM_0, FROM_1 = "label_text", "label_letter", "label_from_0", "label_from_1"
LABEL_PARSERS: dict[str, LabelParser] = {
    TEXT: by_text,
    LETTER: by_letter,
    FROM_0: partial(by_position, 0),
    FROM_1: partial(by_position, 1),
}
MEANINGS = dict(zip(LABEL_PARSERS, ("text", "letter", "position from 0", "position from 1"), strict=True))


class Answer(NamedTuple):
    """A row's label beside its options."""

    place: str
    label: str
    options: Options
    is_key: bool  # whether the row's form says that it is no option's text: a letter among lettered options, say


def infer_parser(path: Path, answers: Iterable[Answer], column: str, chosen: str | None = None) -> LabelParser:
    """Find the parser that fits most of a table's labels, or check the `chosen` one. Refuse if two are as likely."""
    fits: Counter[str] = Counter()
    doubts: dict[str, Answer] = {}  # for each parser, the first label that it reads otherwise than as a text
    firsts: set[int | None] = set()
    count = either = keys = 0
    for count, answer in enumerate(answers, start=1):
        found = _readings(answer)
        fits.update(found.keys())
        firsts.add(answer.options.first if isinstance(answer.options, Numbered) else None)
        either, keys = either + (TEXT in found or LETTER in found), keys + answer.is_key
        doubts = {name: answer for name in found if found[name] != found.get(TEXT)} | doubts
        if count % ENOUGH == 0 and len(_leaders(fits, count)) == 1:
            break
    leaders = _leaders(fits, count)
    if chosen:
        if chosen in (FROM_0, FROM_1) and (better := {FROM_0, FROM_1}.intersection(leaders)) and chosen not in leaders:
            name = better.pop()
            raise InputError(
                f"{path}: {fits[name]:,} of {count:,} labels are an option's {MEANINGS[name]}, and only "
                f"{fits[chosen]:,} its {MEANINGS[chosen]}. Give --column {name}={column}."
            )
        return LABEL_PARSERS[chosen]
    if not fits or either > max(fits.values()):
        return by_text_or_letter
    if firsts in ({0}, {1}) and {FROM_0, FROM_1}.issubset(leaders):  # the options' own numbers settle it
        leaders.remove(FROM_1 if 0 in firsts else FROM_0)
    # Where the options are their own letters or numbers in order, a second parser confirms the first.
    if TEXT in leaders and (leaders == [TEXT] or not set(leaders) - {TEXT} <= doubts.keys()):
        return text_first
    if keys == count and fits[leaders[-1]] >= fits[TEXT]:
        leaders = [name for name in leaders if name != TEXT]
    if len(leaders) == 1:
        return letter_first if leaders == [LETTER] else LABEL_PARSERS[leaders[0]]
    answer = doubts[next(name for name in leaders if name != TEXT)]
    doubt = _in_doubt(answer.label, answer.options, {n: key for n, key in _readings(answer).items() if n in leaders})
    flags = " or ".join(f"--column {name}={column}" for name in leaders)
    raise InputError(f"{path}, {answer.place}: {doubt}. Say how labels are meant with {flags}.")


def advice(parser: LabelParser) -> str:
    """Say how to correct a label that names no option."""
    meant = (MEANINGS[name] for name in LABEL_PARSERS if LABEL_PARSERS[name] is parser)
    return f"give the option's {next(meant, 'text or its letter')}"


def _readings(answer: Answer) -> dict[str, str]:
    return {name: key for name, parse in LABEL_PARSERS.items() if (key := parse(answer.label, answer.options))}


def _leaders(fits: Counter[str], count: int) -> list[str]:
    """Name the parsers that fit best. Positions must lead clearly, since a wrong guess would shift every label."""
    best = max(fits.values(), default=0)
    least = best if best in (fits[TEXT], fits[LETTER]) else best - ODD_SHARE * count
    return [name for name in LABEL_PARSERS if fits[name] >= max(least, 1)]


def _in_doubt(label: str, options: Options, found: dict[str, str]) -> str:
    meanings = (f"{options[key]!r:.40} by its {MEANINGS[name]}" for name, key in found.items())
    return f"the label {label!r} could name {' or '.join(meanings)}"
