"""What a passage does with each of its words: asserts it, only reports it, or denies it. The cues are English."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from itertools import count
from typing import NamedTuple

from modbias.evaluation.grading.spelling import AUXILIARIES, PAUSES, PREPOSITIONS, STOPS, is_word, tokens, vocabulary
from modbias.models.parsing.markup import own_turn, without_reasoning

HEDGES = vocabulary("or / either maybe perhaps possibly might could")
MARKS = STOPS | PAUSES
QUESTION_WORDS = AUXILIARIES | vocabulary("what which who where when why how")
CONTRASTS = vocabulary("but however yet whereas although though actually")
CLAUSE_ENDS = PAUSES | CONTRASTS | vocabulary("because since so therefore just only 但 而")
DENIALS = vocabulary("not never neither nor unable unclear unsure impossible whether if unlike than despite 不 没")
ABSENCES = vocabulary("no without none lack lacks")  # these deny only the noun that follows

# Cues of several words are first made into one.
CUES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\bnot (?:only|just)\b|\b(?:no|without) doubt\b|\bthat is right\b", ""),
        (
            r"\b(?:instead of|as opposed to|contrary to|no longer|(?:hard|difficult) to (?=tell|say|see|determine))",
            "not ",
        ),
        (r"\b(more|less|fewer|other) than\b", r"\1"),
        (r"\bnothing but\b", "only"),
        (r"\b(?:is|are) not (?:visible|present|shown|seen|there|correct|right|pictured|depicted)\b", "is absent"),
        (r"\b(?:is|are) not in (?:this )?(?:image|picture|photo|video)\b|\bis (?:incorrect|false)\b", "is absent"),
        (r"(?:で は|じ ゃ) (?:な [いく]|あ り ま せ ん)", "absent ,"),
    )
]
SOURCES = vocabulary(
    "caption captions text description context passage label banner sign you seller uploader user listing title note "
    "tag sticker source document metadata records"
)
QUOTING = vocabulary("word words text labeled labelled captioned")  # these report only the noun that follows
SAYING = re.compile(
    r"(?:sa(?:y|id)|(?:stat|claim|mention|suggest|describ|indicat|read|call|impl|refer)(?:e|ed|ing|ie|y)?)s?"
)


class Stance(Enum):
    ASSERTED = auto()
    REPORTED = auto()  # "the caption says cat"
    DENIED = auto()  # or only supposed


class Word(NamedTuple):
    text: str
    stance: Stance
    sentence: int
    clause: int


def read(passage: str) -> list[Word]:
    """The words of a reply, without its reasoning, each with the stance taken on it."""
    text = " ".join(tokens(own_turn(without_reasoning(passage))))
    for pattern, replacement in CUES:
        text = pattern.sub(replacement, text)
    sentences = list(_split(list(filter(None, text.split(" "))), STOPS))
    sentences = [
        each for each, after in zip(sentences, [*sentences[1:], []], strict=False) if _is_statement(each, after)
    ]
    words: list[Word] = []
    numbers = count()
    for number, sentence in enumerate(sentences):
        carried, clauses = Stance.ASSERTED, list(_split(sentence, CLAUSE_ENDS))
        for index, clause in enumerate(clauses):
            stances, place = _stances(clause, carried), (number, next(numbers))
            words += [Word(*each, *place) for each in zip(clause, stances, strict=True) if each[0] not in MARKS]
            carried = stances[-1] if _goes_on(clause, clauses[index + 1 : index + 5]) else Stance.ASSERTED
    return words


def _is_statement(sentence: list[str], following: list[str]) -> bool:
    """Whether a sentence has words, and does not just put the question again.

    "A dog?" is still an answer, unless "No" follows.
    """
    is_question = sentence[-1] == "?" and (sentence[0] in QUESTION_WORDS or following[:1] == ["no"])
    return sentence[0] not in STOPS and not is_question


def _split(words: list[str], ends: frozenset[str]) -> Iterator[list[str]]:
    """Cut after each of the ends."""
    start = 0
    for index, word in enumerate(words, start=1):
        if word in ends or index == len(words):
            yield words[start:index]
            start = index


def _stances(clause: list[str], stance: Stance) -> list[Stance]:
    stances: list[Stance] = []
    outer, has_source = None, False  # the stance to go back to after "no dog"
    for word, after in zip(clause, [*clause[1:], ","], strict=True):
        if outer and (word in PREPOSITIONS or word in AUXILIARIES or word == "and"):
            stance, outer = outer, None
        elif word == "and" and stance is Stance.DENIED:
            stance = Stance.ASSERTED
        stances.append(stance)
        has_source |= word in SOURCES
        if word in DENIALS:
            stance, outer = Stance.DENIED, None
        elif word in ABSENCES and is_word(after):
            stance, outer = Stance.DENIED, outer or stance
        elif stance is not Stance.DENIED and has_source and SAYING.fullmatch(word):
            stance, outer = Stance.REPORTED, None
        elif stance is Stance.ASSERTED and word in QUOTING:
            stance, outer = Stance.REPORTED, stance
    if "absent" in clause[1:]:
        return [Stance.DENIED] * len(clause)
    if has_source and ("according" in clause or "based" in clause):
        return [Stance.REPORTED if each is Stance.ASSERTED else each for each in stances]
    return stances


def _goes_on(clause: list[str], following: list[list[str]]) -> bool:
    """Whether a clause's stance reaches past its end: "according to the text, ..." or "no dog, cat or bird"."""
    if clause[-1] not in (",", ":"):
        return False
    if not SOURCES.isdisjoint(clause) and (clause[0] in ("according", "based") or SAYING.fullmatch(clause[-2])):
        return True
    for each in following:
        if "or" in each[:3] or "nor" in each[:3]:
            return True
        if len(each) > 3 or each[-1] != ",":
            break
    return False
