"""Options that lie inside the question, as in "Which colour? A: red, B: green"."""

import re
from collections.abc import Sequence
from itertools import islice, pairwise
from string import ascii_lowercase, ascii_uppercase

from modbias.data.options import Numbered, Options, bare_letter
from modbias.utils.config import one_line

MARK = re.compile(r"(?<![^\s,;:?])(?:\([a-z]\)|\[[a-z]\]|[a-z][.):](?=\s|\w\w))|(?<=\n)[a-z] -(?= )", re.I)
NUMBER_MARK = re.compile(r"(?<![^\s,;:?])(?:\(\d\d?\)|\[\d\d?\]|\d\d?[.):](?=\s|[^\W\d]))|(?<=\n)\d\d? -(?= )")
TELLING = re.compile(r"[Bb1](?:[.):\]]| -)")  # quick to look for, and no list is without it
MOST_MARKS = 200
NUMBERS = list(map(str, range(27)))
FOLLOWING = {run[0]: run[1:] for run in (list(ascii_lowercase), list(ascii_uppercase), NUMBERS[:-1], NUMBERS[1:])}
IN_DOUBT = (
    "the question lists its own options, which would be lettered a second time. Take them out of it and "
    "give them as 'options', or add --column inline_options= if its letters or numbers mean something else"
)
HEADING = re.compile(r"(?:there are several )?\b(?:options|choices)\s?:\s*\Z", re.I)
STARTS_LIST = re.compile(r"(?:[?\uff1f:.]|\n)\s*\Z")
SEPARATOR = re.compile(r"(?:[,;]|,? or)\Z")
# What asks for a letter would be wrong under --answers open, and the audit asks for one itself.
INSTRUCTION = re.compile(
    r"(?:^|(?<=[ \t]))(?:hint: )?(?:(?:please|only) )?(?:answer|reply|respond|select|choose|give)\b"
    r"[^\n?]{0,80}\b(?:letter|(?:the|given|best|correct) (?:options?|choices))\b[^\n?]{0,80}$|^answer:$",
    re.I | re.M,
)
COUNTING = re.compile(r"\b(?:how many|number of|count)\b", re.I)
A_COUNT = re.compile(r"\d|\b(?:zero|none|one|two|three|four|five|six|seven|eight|nine|ten)\b", re.I)
BY_NUMBER = re.compile(r"(?:both|n?either|only) \d\b.*|\d(?:, \d)* (?:only|(?:and|&) \d)\b.*", re.I)

Marks = list[re.Match[str]]


def split_question(question: str, given: Options, labels: Sequence[str]) -> tuple[str, Options] | None:
    """Take a lettered or numbered list out of a question. Return None if it has none that the item's answers come from.

    Raises:
        ValueError: It has such a list, but the question or the options would be in doubt without it.
    """
    if not TELLING.search(question):
        return None
    answers = list(given.values()) or labels
    lists = [(marks, *_texts(question, marks)) for marks in _lists(question, MARK)]
    in_doubt = False
    for marks, texts, rest in lists:
        before = question[: marks[0].start()]
        heading = HEADING.search(before, max(0, len(before) - 100))
        if not all(set(_words(text)) - {"or", "and"} or (heading and text) for text in texts):
            continue
        if not (heading and not given) and not (answers and all(_is_listed(each, texts) for each in answers)):
            continue
        asked = _asked(before, heading, rest)
        is_apart = heading or (STARTS_LIST.search(before[-100:]) and ("?" in before or "?" not in texts[-1]))
        own = [_words(option) for option in given.values()]
        is_same = own in ([], list(map(_words, texts)), [[letter] for letter in ascii_lowercase[: len(texts)]])
        if asked and is_apart and is_same:
            return asked, dict(zip(ascii_lowercase, texts, strict=False))
        in_doubt = True
    if in_doubt:
        raise ValueError(IN_DOUBT)
    return _split_numbered(question, given, answers)


def _split_numbered(question: str, given: Options, answers: Sequence[str]) -> tuple[str, Options] | None:
    """Take out a numbered list, unless it may be steps to follow, statements to judge or things to count."""
    if not (marks := next(iter(_lists(question, NUMBER_MARK)), None)):
        return None
    before, (texts, rest) = question[: marks[0].start()], _texts(question, marks)
    heading, first = HEADING.search(before, max(0, len(before) - 100)), int(_key(marks[0]))
    numbers = [str(first + place) for place in range(len(texts))]
    is_position = [answer.removesuffix(".0") in ("0", *numbers) for answer in answers]
    are_listed = answers and all(
        known or _has_text(each, texts) for each, known in zip(answers, is_position, strict=True)
    )
    is_last = STARTS_LIST.search(before[-100:]) and "?" not in question[len(before) :]
    is_counted = any(is_position) and COUNTING.search(before) and not all(map(A_COUNT.search, texts))
    is_apart = heading or (is_last and are_listed and not is_counted)
    is_same = list(map(_words, given.values())) == list(map(_words, texts))
    if not (is_apart and all(texts) and (asked := _asked(before, heading, rest))):
        return None
    listed = dict(zip(ascii_lowercase, texts, strict=False))
    if given and not is_same and list(given.values()) != numbers:
        return None
    if any(map(BY_NUMBER.fullmatch, texts)):
        raise ValueError(IN_DOUBT)
    return asked, listed if is_same else Numbered(listed, first)


def _asked(before: str, heading: re.Match[str] | None, rest: str) -> str:
    asked = INSTRUCTION.sub("", f"{before[: heading.start()] if heading else before}\n{rest}")
    return asked.strip().removeprefix("Question: ")


def _key(mark: re.Match[str]) -> str:
    return mark[0].strip("()[].: -")


def _lists(question: str, kind: re.Pattern[str]) -> list[Marks]:
    """Find the runs A, B, C or 1, 2, 3, each marked in one way. The likeliest to be the options comes first."""
    marks, runs = list(islice(kind.finditer(question), MOST_MARKS)), []

    def starts_line(mark: re.Match[str]) -> bool:
        return question[max(0, mark.start() - 20) : mark.start()].rstrip(" \t").endswith("\n")

    for first in (mark for mark in marks if _key(mark) in FOLLOWING):
        run = [first]
        for key in FOLLOWING[_key(first)]:
            wanted = first[0].replace(_key(first), key)
            later = [mark for mark in marks if mark[0] == wanted and mark.start() > run[-1].start()]
            # In a list of lines, a letter within a line is part of an option: "(C) both (A) and (D)".
            if any(map(starts_line, later)) or (len(run) > 1 and starts_line(run[-1])):
                later = list(filter(starts_line, later))
            if not later:
                break
            run.append(later[0])
        if len(run) > 1:
            runs.append(run)

    def likelihood(run: Marks) -> tuple[bool, int, bool, int]:
        before = question[max(0, run[0].start() - 100) : run[0].start()]
        return bool(HEADING.search(before)), len(run), bool(STARTS_LIST.search(before)), run[0].start()

    return sorted(runs, key=likelihood, reverse=True)


def _texts(question: str, marks: Marks) -> tuple[list[str], str]:
    """Return the text of each option, and the lines that follow the last."""
    last, _, rest = question[marks[-1].end() :].lstrip().partition("\n")
    texts = [question[mark.end() : following.start()] for mark, following in pairwise(marks)]
    return [*(SEPARATOR.sub("", one_line(text)) for text in texts), one_line(INSTRUCTION.sub("", last))], rest


def _is_listed(answer: str, texts: Sequence[str]) -> bool:
    if bare_letter(answer) in list(ascii_lowercase[: len(texts)]):
        return True
    lettered = map(" ".join, zip(ascii_lowercase, texts, strict=False))
    return _has_text(answer, [*texts, *lettered])


def _has_text(answer: str, texts: Sequence[str]) -> bool:
    words = _words(answer)
    return any(words and _words(each)[: len(words)] == words for each in texts)


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())
