"""The questions that a trial asks, and the rows of predictions.jsonl that their answers give."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pydantic import BaseModel

from modbias.data.media.transforms import MediaRef
from modbias.evaluation.conditions import CONDITIONS, STATED, Condition
from modbias.evaluation.trials import Side, Trial
from modbias.mitigations.wrapper import MitigatedAnswer, Question

CONFLICTING = "conflicting"


class Prediction(BaseModel, frozen=True):
    """A row of predictions.jsonl."""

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
    answer: str | None = None
    orders_agree: bool | None = None
    orders_right: float | None = None
    letter_mass: float | None = None
    media_alone: str | None = None  # with media and a caption: the answer to each half of the input
    caption_alone: str | None = None
    disagreement: float | None = None
    error: str | None = None

    @property
    def takes_conflict(self) -> bool:
        return self.pair_kind in (None, CONFLICTING)


class Case(NamedTuple):
    """A trial under one condition."""

    name: str  # the condition's
    trial: Trial  # its own label is the right answer
    media: Side
    caption: Side | None
    condition: Condition

    def question(self, variant: str, clips: Mapping[str, MediaRef]) -> Question:
        """Write the question. `clips` holds each item's media by its id."""
        return Question(
            media=clips[self.media.id].then(*self.condition.transforms),
            caption=self.caption.caption if self.caption else None,
            text=self.trial.question,
            options=self.trial.options,
            variant=variant,
            explain=True,
            caption_media=clips[self.caption.id] if self.caption else None,  # as in that item's own TB
        )

    def prediction(self, question: Question, answer: MitigatedAnswer) -> Prediction:
        trial, item, final = self.trial, self.trial.own.sample.item, answer.final
        halves = answer.passes if question.has_halves else None
        return Prediction(
            item=item.id,
            condition=self.name,
            variant=question.variant,
            media_from=None if question.media.is_blank else self.media.id,
            caption_from=self.caption.id if self.caption else None,
            caption=question.caption,
            question=trial.question,
            options=trial.options,
            label=trial.own.label,
            rival=trial.other.label,
            linked_set=trial.linked_set,
            pair_kind=item.pair_kind,
            conflict_difficulty=item.conflict_difficulty,
            question_type=item.question_type,
            probs=final.probs,
            answer=final.answer,
            orders_agree=final.orders_agree,
            orders_right=final.share_of_orders(trial.own.label),
            letter_mass=final.letter_mass,
            media_alone=halves.media.answer if halves else None,
            caption_alone=halves.caption.answer if halves else None,
            disagreement=halves.disagreement if halves else None,
            error=final.error,
        )


def cases(trial: Trial) -> Iterator[Case]:
    """Yield the trial under each condition that applies to it."""
    for name, condition in CONDITIONS.items():
        if condition.is_conflict and not trial.own.sample.item.takes_conflict:
            continue
        # With no partner to lend media, the conflicting caption plays the true one, which the media contradicts.
        scored = trial.swapped() if condition.media == "other" and trial.conflicts_with_itself else trial
        sides = {"own": scored.own, "other": scored.other}
        media, caption = sides[condition.media], sides[condition.caption] if condition.caption else None
        yield Case(name, scored, media, caption, condition)
        if name in STATED and caption and trial.also_stated:
            yield Case(STATED[name], scored, media, caption.stated(), condition)
