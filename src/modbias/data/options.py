"""An item's options. The audit letters and rotates them itself, so none may depend on a letter or a place."""

import re
from collections.abc import Iterable
from string import ascii_lowercase

Options = dict[str, str]  # by the letter, or key, that a label may name them with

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
    """ "(B) green" gives b and green. Without a letter, the first is empty."""
    match = LETTERED.fullmatch(text)
    return ((match[1] or match[2] or match[3]).lower(), match[4]) if match else ("", text)


def without_letters(options: Options) -> Options:
    """Only if they all carry one, from A on: "E. coli" is a name."""
    split = dict(map(split_letter, options.values()))
    is_lettered = split.keys() == set(ascii_lowercase[: len(options)]) and len(set(split.values())) == len(options)
    return split if is_lettered else options


def in_any_place(option: str) -> str:
    """ "None of the above" is true or false whatever the order and number of the others, once it does not say where."""
    return f"{match[1]} of these{option[match.end() :]}" if (match := NONE_ABOVE.match(option)) else option


def referring_option(options: Options) -> str | None:
    """One such as "Both A and B" or "All of the above"."""
    named = {key: _letters_named(option) for key, option in options.items()}
    # Among "point A" and "point B", or "A and C" and "B and C", the letters are marks in the picture.
    plain = {key for key, option in options.items() if not named[key] and option.split()[-1].lower() != key}
    plain -= {key for key, option in options.items() if len(option) == 1 and option.isupper()}
    for key, option in options.items():
        if BY_PLACE.search(option) or (named[key] and named[key] <= plain):
            return option
    return None


def _letters_named(option: str) -> set[str]:
    """Those of an option that says nothing else. A number counts only where it is called an option."""
    words = re.findall(r"[^\s,;&().]+", option.lower())
    marks = [word for word in words if not JOINERS.fullmatch(word)]
    if re.search(NOUN, option.lower()):
        marks = [dict(zip("123456789", ascii_lowercase, strict=False)).get(mark, mark) for mark in marks]
    return set(marks) if len(words) > 1 and set(marks) <= set(ascii_lowercase) else set()


def lists_options(question: str, answers: Iterable[str]) -> bool:
    """Whether it holds a lettered list, such as "A: red, B: green", whose letters or texts are the answers."""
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
