"""What GRPO rewards in a talk: the model answers the question, and is then asked whether the caption fits."""

import re
from collections.abc import Callable
from string import ascii_uppercase as LETTERS
from typing import NamedTuple

from modbias.finetuning.examples import Example
from modbias.models.parsing.answers import parse_answer

FOLLOW_UP = "Does the caption match what is shown? Answer yes or no."
FITS = {"matching": "yes", "conflicting": "no"}


class Reply(NamedTuple):
    text: str
    stopped: bool


Replies = tuple[Reply, Reply]


def right_answer(example: Example, replies: Replies) -> float | None:
    """In a conflict, the share of trust in the side that was chosen."""
    chosen = parse_answer(replies[0].text, example.prompt.options)
    return 0.0 if chosen is None else example.shares[chosen]


def noticed_conflict(example: Example, replies: Replies) -> float | None:
    """Only for items that come with both a true and a false caption, so that a fixed reply earns half."""
    if not example.sample.item.takes_conflict:
        return None
    return float(re.findall(r"\w+", replies[1].text.casefold()) == [FITS[example.kind]])


def kept_format(example: Example, replies: Replies) -> float | None:
    """Half for an option's letter and nothing more, and half for yes or no and nothing more."""
    letter, verdict = (reply.text.strip() if reply.stopped else None for reply in replies)
    is_letter = letter in list(LETTERS[: len(example.prompt.options)])
    return (is_letter + (str(verdict).casefold() in FITS.values())) / 2


REWARDS: dict[str, Callable[[Example, Replies], float | None]] = {
    "answer": right_answer,
    "noticing": noticed_conflict,
    "format": kept_format,
}
