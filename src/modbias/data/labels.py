"""Which option a label names: the one with that text, with that letter, or at that position."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from string import ascii_lowercase

from modbias.data.options import Options, split_letter
from modbias.utils.errors import InputError

Reading = Callable[[str, Options], str | None]  # gives the option's key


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
    found = {name: key for name in (TEXT, LETTER) if (key := READINGS[name](label, options))}
    if len(set(found.values())) > 1:
        raise ValueError(f"{_in_doubt(label, options, found)}, and other rows use both. Write every label one way")
    return next(iter(found.values()), None)


def text_first(label: str, options: Options) -> str | None:
    """For rows that are known to hold the text."""
    return by_text(label, options) or by_letter(label, options)


# By the field that --column takes in place of `label`, to say how it is read.
TEXT, LETTER = "label_text", "label_letter"
READINGS: dict[str, Reading] = {
    TEXT: by_text,
    LETTER: by_letter,
    "label_from_0": partial(by_position, 0),
    "label_from_1": partial(by_position, 1),
}
MEANINGS = dict(zip(READINGS, ("text", "letter", "position from 0", "position from 1"), strict=True))


def settle(path: Path, labels: Iterable[tuple[str, str, Options]], column: str) -> Reading:
    """The reading that fits all of a table's labels, each given with its place. A rival that fits too is refused."""
    fitting, doubts = dict(READINGS), {}
    for place, label, options in labels:
        found = {name: key for name, read in fitting.items() if (key := read(label, options))}
        if not (fitting := {name: READINGS[name] for name in found}):
            return by_text_or_letter
        for name in found:
            if found[name] != found.get(TEXT) and name not in doubts:
                doubts[name] = place, label, options, found

    rivals = [name for name in fitting if name != TEXT]
    # Where the options are their own letters or numbers in order, a second reading confirms the first.
    if TEXT in fitting and not (rivals and set(rivals) <= doubts.keys()):
        return by_text
    if TEXT not in fitting and LETTER in fitting:
        return by_letter
    place, label, options, found = doubts[rivals[0]]
    doubt = _in_doubt(label, options, {name: found[name] for name in fitting})
    cause = doubt if TEXT in found else f"{label!r} is not among the options. {doubt[0].upper()}{doubt[1:]}"
    flags = " or ".join(f"--column {name}={column}" for name in fitting)
    raise InputError(f"{path}, {place}: {cause}. Say how labels are meant with {flags}.")


def advice(reading: Reading) -> str:
    """For a label that names no option."""
    meant = (MEANINGS[name] for name in READINGS if READINGS[name] is reading)
    return f"give the option's {next(meant, 'text or its letter')}"


def _bare(label: str) -> str:
    return label.strip("()[].: ").lower()


def _in_doubt(label: str, options: Options, found: dict[str, str]) -> str:
    meanings = (f"{options[key]!r:.40} by its {MEANINGS[name]}" for name, key in found.items())
    return f"the label {label!r} could name {' or '.join(meanings)}"
