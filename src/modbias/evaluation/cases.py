"""Cases: a trial as it is shown under one condition."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from modbias.data.media.transforms import MediaRef, Transform
from modbias.evaluation.conditions import CONDITIONS, STATED
from modbias.evaluation.config import AuditConfig
from modbias.evaluation.trials import Side, Trial
from modbias.mitigations.wrapper import Question
from modbias.models.prompts import DESCRIBE, Template


class Case(NamedTuple):
    name: str  # the condition's
    trial: Trial  # its own label is the right answer
    media: Side
    caption: Side | None = None
    transforms: tuple[Transform, ...] = ()
    explain: bool = False  # whether its media and its caption are also asked alone
    describes: bool = False  # whether it asks for a description, in place of the trial's question

    def question(self, variant: str, clips: Mapping[str, MediaRef], settings: AuditConfig) -> Question:
        """Write the question. `clips` holds each item's media by its id."""
        own = settings.own_template
        return Question(
            media=clips[self.media.id].then(*self.transforms),
            caption=self.caption.caption if self.caption else None,
            text=DESCRIBE if self.describes else self.trial.question,
            options=() if self.describes or settings.is_open else self.trial.options,
            variant=variant,
            explain=self.explain,
            caption_media=clips[self.caption.id] if self.caption else None,  # as in that item's own TB
            template=Template(system=own.system) if self.describes else Template(own.text, own.system, brief=True),
            is_video=self.media.is_video,
        )


def basic_cases(trial: Trial) -> Iterator[Case]:
    """Yield the trial under each of `CONDITIONS` that applies to it."""
    for name, condition in CONDITIONS.items():
        if condition.is_conflict and not trial.own.sample.item.takes_conflict:
            continue
        # With no partner to lend media, the conflicting caption plays the true one, which the media contradicts.
        scored = trial.swapped() if condition.media == "other" and trial.conflicts_with_itself else trial
        sides = {"own": scored.own, "other": scored.other}
        media, caption = sides[condition.media], sides[condition.caption] if condition.caption else None
        case = Case(name, scored, media, caption, condition.transforms, explain=True)
        yield case
        if name in STATED and caption and trial.also_stated:
            yield case._replace(name=STATED[name], caption=caption.stated())
