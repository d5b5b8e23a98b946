"""Options that refer to others, such as "Both A and B". The audit rotates options, so these are spelt out."""

import re
from string import ascii_lowercase

from modbias.data.cells import LeftOut
from modbias.data.options import Options

NOUN = r"(?:option|choice|answer)s?"
ABOVE = r"(?:the )?(?:above|below|preceding|foregoing)"
NONE_ABOVE = re.compile(rf"(none|neither) (?:of )?{ABOVE}(?= {NOUN}| is| are|\W*$)", re.I)
OF_OTHERS = re.compile(
    rf"(?P<how>all|both|any|either|each|some|two) (?:of )?(?P<which>{ABOVE}|these|(?:the )?(?:other )?{NOUN})"
    rf"(?: {NOUN})?(?P<rest>(?: (?:is|are) \w+)?\W*)",
    re.I,
)
BY_PLACE = re.compile(
    rf"\b(?:first|second|third|last|previous|above) (?:two |three )?{NOUN}\b|^(?:same )?as above\W*$", re.I
)
JOINERS = re.compile(rf"{NOUN}|both|and|n?or|n?either|only|but|not|all|none|of|same|as|is|are|correct|true|above")
MARK = re.compile(rf"\b{NOUN} |\(?\b([a-z1-9])\b\)?", re.I)
NUMBERS = dict(zip("123456789", ascii_lowercase, strict=False))
# A quick test of all options at once, a line each: whatever refers to others has such a word, or only letters.
TELLING = ("above", "below", "preceding", "foregoing", "these", "option", "choice", "answer")
ONLY_LETTERS = re.compile(rf"\n[ (.,;&]*+(?:(?:{JOINERS.pattern}|[a-z])\b[ ,;&().]*+){{2,}}+\n")
WORD = re.compile(r"\w+")


def in_any_order(options: Options, question: str) -> Options:
    """Reword the options so that each holds whatever the order and number of the others.

    Raises:
        LeftOut: It is unclear which options one refers to.
    """
    lines = "\n".join(["", *options.values(), ""]).lower()
    if not any(map(lines.__contains__, TELLING)) and not ONLY_LETTERS.search(lines):
        return options
    named = {key: _letters_named(option) for key, option in options.items()}
    plain = {key: option for key, option in options.items() if not (named[key] or _refers_by_place(option))}
    # Among "point A" and "point B", or "A and C" and "B and C", the letters are marks in the picture.
    marks = {key: option.split()[-1].lower().strip("().") for key, option in plain.items()}
    marked = {key for key, mark in marks.items() if mark == key or (len(plain[key]) == 1 and plain[key].isupper())}

    def reworded(key: str, option: str) -> str | None:
        if none := NONE_ABOVE.match(option):
            return f"{none[1]} of these{option[none.end() :]}"
        if others := OF_OTHERS.fullmatch(option):
            return _listed(others, key, options, plain)
        letters = named[key]
        if BY_PLACE.search(option):
            return None
        if not letters or letters & marked or letters <= set(marks.values()) or not letters <= options.keys():
            return option
        if not letters <= plain.keys():
            return option if any(map(named.get, letters)) else None
        in_doubt = letters & set(marks.values()) or letters <= set(WORD.findall(question.lower()))
        return None if in_doubt else MARK.sub(lambda mark: _quoted(plain[_key(mark[1])]) if mark[1] else "", option)

    shown = {}
    for key, option in options.items():
        if (text := reworded(key, option)) is None:
            raise LeftOut(f"the option {option!r:.60} refers to others, whose order changes; spell out what it means")
        shown[key] = text
    return shown


def _refers_by_place(option: str) -> bool:
    return bool(re.match(r"(?i)(none|neither) of\b", option) or NONE_ABOVE.match(option) or OF_OTHERS.fullmatch(option))


def _listed(match: re.Match[str], key: str, options: Options, plain: Options) -> str | None:
    """Spell out "All of the above". Return None for "Some of the above", which names none."""
    how, which, order = match["how"].lower(), match["which"].lower(), sorted(options)
    before, after = order[: order.index(key)], order[order.index(key) + 1 :]
    meant = after if "below" in which else before if re.fullmatch(ABOVE, which) else order
    texts = [_quoted(plain[each]) for each in meant if each in plain]
    if len(texts) < 2 or how in ("some", "two") or (how == "both" and len(texts) > 2):
        return None
    joiner, start = "or" if how in ("any", "either") else "and", "" if how in ("both", "either") else "of "
    return f"{match['how']} {start}{', '.join(texts[:-1])} {joiner} {texts[-1]}{match['rest']}"


def _quoted(option: str) -> str:
    """Set an option off from its neighbours in a list, unless it is too short to run into them."""
    is_short = re.fullmatch(r"[\w-]+( [\w-]+)?", option) and not JOINERS.fullmatch(option.split()[0].lower())
    return option if is_short else f'"{option.removesuffix(".")}"'


def _key(mark: str) -> str:
    return NUMBERS.get(mark, mark.lower())


def _letters_named(option: str) -> set[str]:
    """Return the letters in an option that says nothing else. A number counts only where it is called an option."""
    words = re.findall(r"[^\s,;&().]+", option.lower())
    marks = [word for word in words if not JOINERS.fullmatch(word)]
    if re.search(NOUN, option.lower()):
        marks = list(map(_key, marks))
    return set(marks) if len(words) > 1 and set(marks) <= set(ascii_lowercase) else set()
