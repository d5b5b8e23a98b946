"""The one answer parser: which option a reply in words chooses. It never guesses."""

import json
import re
from collections.abc import Callable, Sequence
from string import ascii_uppercase as LETTERS

from modbias.protocol.markup import BOX, plain, without_reasoning
from modbias.protocol.statements import Reader

SENTENCE_START = r"(?:^|(?<=[.!?] ))(?:[-•>] )?"
FINAL = re.compile(
    rf"\bfinal (?:answer|choice)(?: is\b:?| ?:|(?=\n))|(?<!\bor )(?<!\band )(?<!\bnot ){BOX}", re.IGNORECASE
)
CONCLUSION = re.compile(
    rf"(?P<label>{SENTENCE_START}(?:(?:my|correct|best) )?answer(?: ?:|(?=\n)))"
    rf"|(?:{SENTENCE_START}|\b(?:so|thus|hence|therefore|overall|in conclusion),? )"
    r"(?:the|my) (?:(?:correct|right|best) )?(?:answer|option|choice) is\b:?"
    r"|(?<=\w\w[.!])\n(?=\(?[A-Z][.)]?\Z)",
    re.IGNORECASE | re.MULTILINE,
)
NUMBERING = re.compile(r"^\d{1,2}[.)] (?=\S)", re.MULTILINE)
ANSWER_KEYS = (
    re.compile(r"final.?(answer|choice)", re.IGNORECASE),
    re.compile(r"((correct|selected|chosen|best).?)?(answer|choice|option|letter)(.?letter)?", re.IGNORECASE),
    re.compile(r"label|prediction|result|response|output", re.IGNORECASE),
)


def parse_answer(reply: str, options: Sequence[str]) -> int | None:
    """The index of the chosen option, or None where the reply names none, or leaves more than one in the running."""
    return _chosen(_json_in_words(without_reasoning(reply), options), options)


def opens_with_answer(reply: str, index: int) -> bool:
    """Whether the reply's first token is the letter of its answer: not an article, and not the head of a review."""
    opening = re.match(rf"\s*{LETTERS[index]}(?:[.):,]| [(\u2013\u2014-]| *(?:\n|$))", reply)
    is_review = index == 0 and re.search(r"\n\W{0,4}B[.):]", reply) and not re.match(r"\s*A\W*\n", reply)
    return bool(opening) and not is_review


def _chosen(answer: str, options: Sequence[str]) -> int | None:
    if (index := _sole(answer, options)) is not None:
        return index
    options = [plain(option) for option in options]
    reader = Reader(options)
    passage = _last_word(NUMBERING.sub("", plain(answer)), options, reader).replace(BOX, "").strip()
    return reader.choice(passage) if (index := _sole(passage, options)) is None else index


def _last_word(text: str, options: Sequence[str], reader: Reader) -> str:
    """The reply from its final answer on, which outranks anything before it."""
    if finals := list(FINAL.finditer(text)):
        return text[finals[-1].end() :]
    for count, mark in enumerate(reversed(list(CONCLUSION.finditer(text)))):
        is_all = count == 0 and _sole(text[mark.end() :], options) is not None
        if is_all or mark["label"] or reader.gives_verdict(text, mark.end()):
            return text[mark.end() :]
    return text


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
        if (said := normal(text)) and (normals := [normal(name) for name in names]).count(said) == 1:
            return normals.index(said)
    return None


def _bare(text: str) -> str:
    return text.casefold().lstrip(" \n:([\"'“").rstrip(" \n.:)]\"'”!。")


def _json_in_words(answer: str, options: Sequence[str]) -> str:
    """A JSON object becomes the answer that it holds. Its other fields, such as reasons, are not read."""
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
