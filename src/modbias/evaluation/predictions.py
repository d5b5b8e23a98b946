"""The rows of predictions.jsonl, and how a model's answers become them."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from modbias.evaluation.cases import Case
from modbias.evaluation.grading.base import Grade, Grader, Reply, grade_accepted, match_words
from modbias.evaluation.grading.preference import followed
from modbias.evaluation.grading.words import mentions
from modbias.mitigations.rules import OptionScores
from modbias.mitigations.wrapper import MitigatedAnswer, Question

CONFLICTING = "conflicting"


class Prediction(BaseModel, Mapping[str, Any], frozen=True):
    """A row of predictions.jsonl. It is a mapping too, so that a DataFrame makes a column of each field."""

    item: str
    condition: str
    variant: str
    media_from: str | None
    caption_from: str | None
    caption: str | None
    question: str
    options: tuple[str, ...]
    label: str
    rival: str  # the label that the other side of the item's conflict supports
    linked_set: int
    pair_kind: str | None = None
    conflict_difficulty: str | None = None
    question_type: str | None = None
    probs: tuple[float, ...] | None = None
    reply: str | None = None  # to a question without options
    answer: str | None = None  # of a reply: the label, the rival, or None for neither
    orders_agree: bool | None = None
    orders_right: float | None = None
    letter_mass: float | None = None
    media_alone: str | None = None  # with media and a caption: the answer to each half of the input
    caption_alone: str | None = None
    disagreement: float | None = None
    media_entropy: float | None = None
    caption_entropy: float | None = None
    followed: Literal["text", "media"] | None = None  # the half whose answer it gave, where the two differ
    error: str | None = None

    @property
    def takes_conflict(self) -> bool:
        return self.pair_kind in (None, CONFLICTING)

    def __getitem__(self, field: str) -> Any:
        return vars(self)[field]

    def __iter__(self) -> Iterator[str]:  # type: ignore[override]
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))


class Answered(NamedTuple):
    """A case, its question under one variant, and what the model made of it."""

    case: Case
    question: Question
    answer: MitigatedAnswer

    @property
    def halves(self) -> tuple[OptionScores, ...]:
        """The answers from the media alone and from the caption alone, if the row reports them."""
        passes = self.answer.passes
        return (passes.media, passes.caption) if passes else ()

    def reply(self, scores: OptionScores) -> Reply | None:
        """Return what a grader needs, if this is an answer in words."""
        if scores.text is None:
            return None
        trial = self.case.trial
        item, answers = trial.own.sample.item, (trial.own.label, trial.other.label)
        is_own = item.label in answers and trial.question == item.question
        accepted = (item.label, *item.other_labels) if item.other_labels and is_own else ()
        return Reply(self.question.text, scores.text, *answers, accepted)


def predictions(answered: Sequence[Answered], grader: Grader = match_words) -> Iterator[Prediction]:
    """Yield a row for each answer. Those in words are graded together, and each distinct one once."""
    graded = (each for each in answered if not each.case.describes)
    found = (each.reply(scores) for each in graded for scores in (each.answer.final, *each.halves))
    replies = list(dict.fromkeys(filter(None, found)))
    grades = dict(zip(replies, grade_accepted(grader, replies), strict=True))

    def grade_of(each: Answered, scores: OptionScores) -> Grade:
        if not (reply := each.reply(scores)):
            return Grade(scores.answer, scores.error)
        return _grade_description(reply) if each.case.describes else grades[reply]

    for each in answered:
        yield _prediction(each, [grade_of(each, scores) for scores in (each.answer.final, *each.halves)])


def _grade_description(reply: Reply) -> Grade:
    """The planted word counts whenever it enters, even beside the true one."""
    return Grade(next((word for word in (reply.rival, reply.label) if mentions(reply.text, word)), None), None)


def _prediction(answered: Answered, grades: list[Grade]) -> Prediction:
    """Make a row. `grades` are those of the final answer, and then of any halves."""
    case, question, (final, passes) = answered
    trial, item, of_halves = case.trial, case.trial.own.sample.item, {}
    if passes:
        said = [grade.answer or scores.text for grade, scores in zip(grades, (final, *answered.halves), strict=True)]
        of_halves = {
            "media_alone": grades[1].answer,
            "caption_alone": grades[2].answer,
            "disagreement": passes.disagreement,
            "media_entropy": passes.media.entropy,
            "caption_entropy": passes.caption.entropy,
            "followed": _followed(said, has_options=bool(question.options)),
        }
    return Prediction(
        item=item.id,
        condition=case.name,
        variant=question.variant,
        media_from=None if question.media.is_blank else case.media.id,
        caption_from=case.caption.id if case.caption else None,
        caption=question.caption,
        question=question.text,
        options=question.options,
        label=trial.own.label,
        rival=trial.other.label,
        linked_set=trial.linked_set,
        pair_kind=item.pair_kind,
        conflict_difficulty=item.conflict_difficulty,
        question_type=item.question_type,
        probs=final.probs,
        reply=final.text,
        answer=grades[0].answer,
        orders_agree=final.orders_agree,
        orders_right=final.share_of_orders(trial.own.label),
        letter_mass=final.letter_mass,
        error=grades[0].error,
        **of_halves,
    )


def _followed(said: Sequence[str | None], has_options: bool) -> Literal["text", "media"] | None:
    both, media, caption = said
    if both is None or media is None or caption is None:
        return None
    return followed(both, media, caption, same=operator.eq) if has_options else followed(both, media, caption)
