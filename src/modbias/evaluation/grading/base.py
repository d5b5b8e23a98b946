"""What a grader takes and gives, and the default one."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from modbias.evaluation.grading.words import grade


class Reply(NamedTuple):
    question: str
    text: str
    label: str
    rival: str


class Grade(NamedTuple):
    answer: str | None  # the label, the rival, or None for neither
    error: str | None = None  # why the judge gave no grade


Grader = Callable[[Sequence[Reply]], list[Grade]]


def match_words(replies: Sequence[Reply]) -> list[Grade]:
    """The default grader."""
    return [Grade(grade(each.text, each.label, each.rival, each.question)) for each in replies]
