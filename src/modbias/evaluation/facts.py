"""Changing one fact in an English caption."""

import re
from collections.abc import Sequence
from random import Random
from typing import NamedTuple

# Words that can take each other's place, and that a picture tells apart. All of a set take the same article.
FACTS = (
    ("red", "blue", "green", "yellow", "black", "white", "pink", "purple", "brown"),
    ("two", "three", "four", "five", "six"),
    ("man", "woman"),
    ("men", "women"),
    ("boy", "girl"),
    ("boys", "girls"),
    ("dog", "cat", "horse", "bird", "cow", "monkey"),
    ("dogs", "cats", "horses", "birds", "cows", "monkeys"),
    ("car", "bus", "truck", "boat", "motorcycle", "bicycle"),
    ("cars", "buses", "trucks", "boats", "motorcycles", "bicycles"),
    ("kitchen", "bedroom", "bathroom", "classroom", "garage"),
    ("beach", "street", "mountain", "stage"),
    ("guitar", "piano", "violin", "drums"),
    ("basketball", "tennis", "baseball", "golf", "volleyball"),
    ("sitting", "standing", "running", "swimming", "dancing"),
    ("circle", "triangle", "rectangle"),
)
GAP = "____"
MOST_CHARACTERS = 500


class ChangedFact(NamedTuple):
    """A false caption, and a question on which it and the true one disagree."""

    caption: str
    question: str
    label: str
    rival: str
    pool: Sequence[str]


def change_answer(caption: str, label: str, rival: str) -> str | None:
    """Put the rival in the label's place, in a caption that states the label once and never the rival."""
    if mentions(label, caption) != 1 or mentions(rival, caption) or label.casefold() in ("yes", "no"):
        return None

    def with_rival(found: re.Match[str]) -> str:
        ending = "n" if rival[0].casefold() in "aeiou" else ""
        return f"{found['article'][0]}{ending} {rival}" if found["article"] else rival

    return re.sub(rf"(?P<article>\ban? )?{_word(label)}", with_rival, caption, flags=re.IGNORECASE)


def change_fact(caption: str, random: Random) -> ChangedFact | None:
    """Swap a word for another of its set, unless the caption names two of those. The question has a gap for it."""
    if len(caption) > MOST_CHARACTERS:
        return None
    stated = [(words, [word for word in words for _ in range(mentions(word, caption))]) for words in FACTS]
    if not (clear := [(words, named[0]) for words, named in stated if len(named) == 1]):
        return None
    words, word = random.choice(clear)
    rival = random.choice([other for other in words if other != word])
    before, after = re.split(_word(word), caption, flags=re.IGNORECASE)
    spelt = rival.capitalize() if caption[len(before)].isupper() else rival
    return ChangedFact(before + spelt + after, f'Which word fills the gap? "{before}{GAP}{after}"', word, rival, words)


def mentions(words: str, text: str) -> int:
    """Count how often a text holds the words."""
    return len(re.findall(_word(words), text, re.IGNORECASE))


def _word(words: str) -> str:
    """Return a pattern that matches the words, but not within a longer word, a compound or a number."""
    return rf"(?<![\w-])(?<!\d[.,]){re.escape(words)}(?![\w-]|[.,]\d)"
