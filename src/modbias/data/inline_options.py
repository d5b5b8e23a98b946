"""Options that lie inside the question, as in "Which colour? A: red, B: green"."""

import re
from collections.abc import Sequence
from itertools import islice, pairwise
from string import ascii_lowercase

from modbias.data.options import Options, bare_letter
from modbias.utils.config import one_line

MARK = re.compile(r"(?<![^\s,;:?])(?:\([a-z]\)|\[[a-z]\]|[a-z][.):](?=\s|\w\w))|(?<=\n)[a-z] -(?= )", re.I)
SECOND = re.compile(r"[Bb](?:[.):\]]| -)")  # quick to look for, and no list is without it
MOST_MARKS = 200
HEADING = re.compile(r"(?:there are several )?\b(?:options|choices)\s?:\s*\Z", re.I)
STARTS_LIST = re.compile(r"(?:[?\uff1f:.]|\n)\s*\Z")
SEPARATOR = re.compile(r"(?:[,;]|,? or)\Z")
# What asks for a letter would be wrong under --answers open, and the audit asks for one itself.
INSTRUCTION = re.compile(
    r"(?:^|(?<=[ \t]))(?:hint: )?(?:(?:please|only) )?(?:answer|reply|respond|select|choose|give)\b"
    r"[^\n?]{0,80}\b(?:letter|(?:the|given|best|correct) (?:options?|choices))\b[^\n?]{0,80}$|^answer:$",
    re.I | re.M,
)

Marks = list[re.Match[str]]


def split_question(question: str, given: Options, labels: Sequence[str]) -> tuple[str, Options] | None:
    """Take a lettered list out of a question. Return None if it has none that the item's answers come from.

    Raises:
        ValueError: It has such a list, but the question or the options would be in doubt without it.
    """
    if not SECOND.search(question):
        return None
    answers = list(given.values()) or labels
    lists = [(marks, *_texts(question, marks)) for marks in _lists(question)]
    in_doubt = False
    for marks, texts, rest in lists:
        before = question[: marks[0].start()]
        heading = HEADING.search(before, max(0, len(before) - 100))
        if not all(set(_words(text)) - {"or", "and"} or (heading and text) for text in texts):
            continue
        if not (heading and not given) and not (answers and all(_is_listed(each, texts) for each in answers)):
            continue
        asked = INSTRUCTION.sub("", f"{before[: heading.start()] if heading else before}\n{rest}").strip()
        is_apart = heading or (STARTS_LIST.search(before[-100:]) and ("?" in before or "?" not in texts[-1]))
        own = [_words(option) for option in given.values()]
        is_same = own in ([], list(map(_words, texts)), [[letter] for letter in ascii_lowercase[: len(texts)]])
        if asked and is_apart and is_same:
            return asked.removeprefix("Question: "), dict(zip(ascii_lowercase, texts, strict=False))
        in_doubt = True
    if in_doubt:
        raise ValueError(
            "the question lists its own options, which would be lettered a second time. Take them out of it and "
            "give them as 'options', or add --column inline_options= if its letters mean something else"
        )
    return None


def _lists(question: str) -> list[Marks]:
    """Find the runs A, B, C, each marked in one way. The likeliest to be the options comes first."""
    marks, runs = list(islice(MARK.finditer(question), MOST_MARKS)), []

    def starts_line(mark: re.Match[str]) -> bool:
        return question[max(0, mark.start() - 20) : mark.start()].rstrip(" \t").endswith("\n")

    for first in (mark for mark in marks if mark[0].strip("()[].: -") in "aA"):
        run = [first]
        for letter in ascii_lowercase[1:]:
            wanted = first[0].replace("a", letter).replace("A", letter.upper())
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
    words = _words(answer)
    if bare_letter(answer) in list(ascii_lowercase[: len(texts)]):
        return True
    lettered = map(" ".join, zip(ascii_lowercase, texts, strict=False))
    return any(words and _words(each)[: len(words)] == words for each in (*texts, *lettered))


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())
