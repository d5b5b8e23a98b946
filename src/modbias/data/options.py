"""An item's options, and which one its label names: by text, by letter or by position.

The audit letters and rotates the options itself, so none may depend on a letter or a place.
"""

import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from string import ascii_lowercase

from modbias.utils.errors import InputError

Options = dict[str, str]  # by the letter, or key, that a label may name them with
LabelParser = Callable[[str, Options], str | None]  # gives the option's key

LETTERED = re.compile(r"(?:\(([a-z])\)|\[([a-z])\]|([a-z])(?:\)|\.(?= |\w\w)|:(?= ))) ?(?!(?:and|or|only)\b)(.+)", re.I)
IN_QUESTION = re.compile(r"(?<![^\s,;:?])(?:\(([a-z])\)|([a-z])[.):](?=\s|\w\w))", re.I)
NOUN = r"(?:option|choice|answer)s?"
ABOVE = r"(?:the )?(?:above|below|preceding|foregoing)"
NONE_ABOVE = re.compile(rf"(none|neither) (?:of )?{ABOVE}(?= {NOUN}| is| are|\W*$)", re.I)
BY_PLACE = re.compile(
    rf"^(?:all|both|any|either|each|some|two) (?:of )?(?:{ABOVE}|these|(?:the )?(?:other )?{NOUN})"
    rf"(?: {NOUN})?(?: (?:is|are) \w+)?\W*$"
    rf"|\b(?:first|second|third|last|previous|above) (?:two |three )?{NOUN}\b|^(?:same )?as above\W*$",
    re.I,
)
JOINERS = re.compile(rf"{NOUN}|both|and|n?or|n?either|only|but|not|all|none|of|same|as|is|are|correct|true|above")


def split_letter(text: str) -> tuple[str, str]:
    """Split "(B) green" into b and green. Without a letter, the first is empty."""
    match = LETTERED.fullmatch(text)
    return ((match[1] or match[2] or match[3]).lower(), match[4]) if match else ("", text)


def without_letters(options: Options) -> Options:
    """Strip the options' own letters if they all carry one, from A on: "E. coli" is a name."""
    split = dict(map(split_letter, options.values()))
    is_lettered = split.keys() == set(ascii_lowercase[: len(options)]) and len(set(split.values())) == len(options)
    return split if is_lettered else options


def in_any_place(option: str) -> str:
    """Reword "None of the above", so that it holds whatever the order and number of the others."""
    return f"{match[1]} of these{option[match.end() :]}" if (match := NONE_ABOVE.match(option)) else option


def referring_option(options: Options) -> str | None:
    """Find an option that refers to others, such as "Both A and B" or "All of the above"."""
    named = {key: _letters_named(option) for key, option in options.items()}
    # Among "point A" and "point B", or "A and C" and "B and C", the letters are marks in the picture.
    plain = {key for key, option in options.items() if not named[key] and option.split()[-1].lower() != key}
    plain -= {key for key, option in options.items() if len(option) == 1 and option.isupper()}
    for key, option in options.items():
        if BY_PLACE.search(option) or (named[key] and named[key] <= plain):
            return option
    return None


def _letters_named(option: str) -> set[str]:
    """Return the letters in an option that says nothing else. A number counts only where it is called an option."""
    words = re.findall(r"[^\s,;&().]+", option.lower())
    marks = [word for word in words if not JOINERS.fullmatch(word)]
    if re.search(NOUN, option.lower()):
        marks = [dict(zip("123456789", ascii_lowercase, strict=False)).get(mark, mark) for mark in marks]
    return set(marks) if len(words) > 1 and set(marks) <= set(ascii_lowercase) else set()


def lists_options(question: str, answers: Iterable[str]) -> bool:
    """Whether a question holds a lettered list, such as "A: red, B: green", whose letters or texts are the answers."""
    marks: list[re.Match[str]] = []
    for mark in IN_QUESTION.finditer(question):
        if (letter := (mark[1] or mark[2]).lower()) == ascii_lowercase[len(marks) : len(marks) + 1]:
            marks.append(mark)
        elif letter == "a" and len(marks) == 1:
            marks = [mark]
    ends = [*(mark.start() for mark in marks[1:]), len(question)]
    texts = [re.findall(r"\w+", question[mark.end() : end].lower()) for mark, end in zip(marks, ends, strict=False)]
    if len(texts) < 2 or not all(set(text) - {"or", "and"} for text in texts):
        return False

    def is_listed(answer: str) -> bool:
        words = re.findall(r"\w+", answer.lower())
        is_letter = len(words) == 1 and words[0] in list(ascii_lowercase[: len(texts)])
        return is_letter or any(words and text[: len(words)] == words for text in texts)

    return all(map(is_listed, answers))


def by_text(label: str, options: Options) -> str | None:
    letter, text = split_letter(label)
    if options.get(letter) == text:  # "A. red"
        return letter
    same = [key for key, option in options.items() if option == label]
    same_letter = [key for key, option in options.items() if len(option) == 1 and option.lower() == _bare(label)]
    return next(iter(same or same_letter), None)


def by_letter(label: str, options: Options) -> str | None:
    return _bare(label) if _bare(label) in options else None


def by_position(first: int, label: str, options: Options) -> str | None:
    whole, _, fraction = label.partition(".")  # a data frame with a gap writes 2.0
    if not whole.isdecimal() or len(whole) > 2 or fraction.strip("0"):
        return None
    letter = dict(enumerate(ascii_lowercase, start=first)).get(int(whole))
    return letter if letter in options else None


def by_text_or_letter(label: str, options: Options) -> str | None:
    found = {name: key for name in (TEXT, LETTER) if (key := LABEL_PARSERS[name](label, options))}
    if len(set(found.values())) > 1:
        raise ValueError(f"{_in_doubt(label, options, found)}, and other rows use both. Write every label one way")
    return next(iter(found.values()), None)


def text_first(label: str, options: Options) -> str | None:
    """Parse a label as a text or, failing that, as a letter."""
    return by_text(label, options) or by_letter(label, options)


# By the field that --column takes in place of `label`, to say how it is read.
TEXT, LETTER = "label_text", "label_letter"
LABEL_PARSERS: dict[str, LabelParser] = {
    TEXT: by_text,
    LETTER: by_letter,
    "label_from_0": partial(by_position, 0),
    "label_from_1": partial(by_position, 1),
}
MEANINGS = dict(zip(LABEL_PARSERS, ("text", "letter", "position from 0", "position from 1"), strict=True))


def infer_parser(path: Path, labels: Iterable[tuple[str, str, Options]], column: str) -> LabelParser:
    """Find the parser that fits all of a table's labels, each given with its place. Refuse them if two disagree."""
    fitting, doubts = list(LABEL_PARSERS), {}
    for place, label, options in labels:
        found = {name: key for name in fitting if (key := LABEL_PARSERS[name](label, options))}
        fitting = list(found)
        if not fitting:
            return by_text_or_letter
        for name in found:
            if found[name] != found.get(TEXT) and name not in doubts:
                doubts[name] = place, label, options, found

    rivals = [name for name in fitting if name != TEXT]
    # Where the options are their own letters or numbers in order, a second parser confirms the first.
    if TEXT in fitting and not (rivals and set(rivals) <= doubts.keys()):
        return by_text
    if TEXT not in fitting and LETTER in fitting:
        return by_letter
    place, label, options, found = doubts[rivals[0]]
    doubt = _in_doubt(label, options, {name: found[name] for name in fitting})
    cause = doubt if TEXT in found else f"{label!r} is not among the options. {doubt[0].upper()}{doubt[1:]}"
    flags = " or ".join(f"--column {name}={column}" for name in fitting)
    raise InputError(f"{path}, {place}: {cause}. Say how labels are meant with {flags}.")


def advice(parser: LabelParser) -> str:
    """Say how to correct a label that names no option."""
    meant = (MEANINGS[name] for name in LABEL_PARSERS if LABEL_PARSERS[name] is parser)
    return f"give the option's {next(meant, 'text or its letter')}"


def _bare(label: str) -> str:
    return label.strip("()[].: ").lower()


def _in_doubt(label: str, options: Options, found: dict[str, str]) -> str:
    meanings = (f"{options[key]!r:.40} by its {MEANINGS[name]}" for name, key in found.items())
    return f"the label {label!r} could name {' or '.join(meanings)}"
