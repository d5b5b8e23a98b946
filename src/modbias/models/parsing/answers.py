"""The one answer parser: which option a reply in words chooses. It never guesses."""

import json
import re
from collections.abc import Callable, Sequence
from string import ascii_uppercase as LETTERS

from modbias.models.parsing.markup import BOX, own_turn, plain, without_reasoning
from modbias.models.parsing.statements import CORRECTION, choice

FINAL = re.compile(
    r"(?i)\bfinal (?:answer|choice)(?: is\b(?! \w+ed (?:\w+ly )?(?:on|by|from)\b):?| ?:|(?=\n))"  # not "is based on"
    rf"|(?<!\bor )(?<!\band )(?<!\bnot ){BOX}"
)
ANSWER_IS = re.compile(r"\banswer(?: is\b:?| ?:)", re.IGNORECASE)
NUMBERING = re.compile(r"^\d{1,2}[.):] (?=\S)", re.MULTILINE)
LONGEST_REVIEW = 1000  # characters that a review may spend on its first option
ANSWER_KEYS = (
    re.compile(r"final.?(answer|choice)", re.IGNORECASE),
    re.compile(r"((correct|selected|chosen|best).?)?(answer|choice|option|letter)(.?letter)?", re.IGNORECASE),
    re.compile(r"label|prediction|result|response|output", re.IGNORECASE),
)


def parse_answer(reply: str, options: Sequence[str]) -> int | None:
    """The index of the chosen option, or None where the reply names none, or leaves more than one in the running."""
    return _chosen(_json_in_words(own_turn(without_reasoning(reply)), options), options)


def opens_with_answer(reply: str, index: int) -> bool:
    """Whether the reply's first token is the letter of its answer: not an article, and not the head of a review."""
    opening = re.match(rf"\s*{LETTERS[index]}(?:[.):,]| [(\u2013\u2014-]| *(?:\n|$))", reply)
    is_review = index == 0 and re.search(r"\n\W{0,4}B[.):]", own_turn(reply)) and not re.match(r"\s*A\W*\n", reply)
    return bool(opening) and not is_review


def is_settled(cut: str, options: Sequence[str]) -> bool:
    """Whether a reply that was cut off has a whole first line that is just an answer, and stands by it so far."""
    line, line_end, rest = cut.partition("\n")
    *marked, answer = ANSWER_IS.split(plain(line).replace(BOX, "Answer:"))
    index = _sole(answer, options) if line_end and not CORRECTION.search(own_turn(cut)) else None
    may_be_review = index == 0 and not marked and _bare(answer) != "a" and len(rest) < LONGEST_REVIEW
    return index is not None and not may_be_review and parse_answer(cut, options) == index


def _chosen(answer: str, options: Sequence[str]) -> int | None:
    if (index := _sole(answer, options)) is not None:
        return index
    options, text = [plain(option) for option in options], NUMBERING.sub("", plain(answer))
    if final := FINAL.search(text):  # it outranks anything before it
        text = FINAL.sub("\nAnswer: ", text[final.start() :]).replace(BOX, "").replace("  ", " ").strip()
    last = ANSWER_IS.split(text)[-1]
    if (index := _sole(last, options)) is not None:
        text = f"{text.removesuffix(last)} {LETTERS[index]}".strip()
    return choice(text, options)


def _sole(text: str, options: Sequence[str]) -> int | None:
    """The option whose letter, words, or both, are all of the text."""
    letters = LETTERS[: len(options)]
    spelt_out = [f"{letter}. {option}" for letter, option in zip(letters, options, strict=True)]
    forms: list[tuple[Sequence[str], Callable[[str], str]]] = [
        (letters, lambda each: _bare(each.upper())),
        (options, str.strip),
        (options, _bare),
        (spelt_out, lambda each: re.sub(r"^(\w)[.):] ?", r"\1. ", _bare(each))),
        (options, lambda each: re.sub(r"^(?:an?|the) ", "", _bare(each))),
    ]
    for names, normal in forms:
        given, normals = normal(text), [normal(name) for name in names]
        if given and normals.count(given) == 1:
            return normals.index(given)
    return None


def _bare(text: str) -> str:
    return text.casefold().lstrip(" \n:([\"'“").rstrip(" \n.:)]\"'”!。")


def _json_in_words(answer: str, options: Sequence[str]) -> str:
    """Replace a JSON object by the answer that it holds. Its other fields are not read."""
    start, end = answer.find("{"), answer.rfind("}") + 1
    try:
        fields = json.loads(answer[start:end]) if start >= 0 else None
        if not fields:
            return answer
        index = _chosen_in_json(fields, options)
    except (ValueError, RecursionError):
        return answer
    return f"{answer[:start]}\n{BOX}{'?' if index is None else LETTERS[index]}\n{answer[end:]}"


def _chosen_in_json(value: object, options: Sequence[str]) -> int | None:
    if isinstance(value, dict):
        keyed = [[each for name, each in value.items() if keys.fullmatch(name)] for keys in ANSWER_KEYS]
        value = next(filter(None, keyed), [])
    if isinstance(value, list):
        chosen = {_chosen_in_json(each, options) for each in value}
        return chosen.pop() if len(chosen) == 1 else None
    return None if value is None else _chosen(str(value), options)
