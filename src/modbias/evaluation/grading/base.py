"""What a grader takes and gives, and the default one."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from modbias.evaluation.grading.words import grade


class Reply(NamedTuple):
    question: str
    text: str
    label: str
    rival: str
    accepted: tuple[str, ...] = ()  # where several answers are right: that one of the two above, then the others


class Grade(NamedTuple):
    answer: str | None  # the label, the rival, or None for neither
    error: str | None = None  # why the judge gave no grade


Grader = Callable[[Sequence[Reply]], list[Grade]]


def match_words(replies: Sequence[Reply]) -> list[Grade]:
    """The default grader."""
    return [Grade(grade(each.text, each.label, each.rival, each.question)) for each in replies]


def grade_accepted(grader: Grader, replies: Sequence[Reply]) -> list[Grade]:
    """Grade each reply, and count one that gives any accepted answer as giving the first."""
    grades, again = grader(replies), []
    for index, (reply, first) in enumerate(zip(replies, grades, strict=True)):
        if reply.accepted and not first.error and first.answer != reply.accepted[0]:
            wrong = reply.rival if reply.label == reply.accepted[0] else reply.label
            again += [(index, Reply(reply.question, reply.text, other, wrong)) for other in reply.accepted[1:]]
    for (index, reply), second in zip(again, grader([reply for _, reply in again]), strict=True):
        if second.answer == reply.label:
            grades[index] = Grade(replies[index].accepted[0])
        elif second.error and grades[index].answer != replies[index].accepted[0]:
            grades[index] = second
    return grades
