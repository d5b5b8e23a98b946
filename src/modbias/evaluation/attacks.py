"""Attacks. Each plants the rival answer through one channel, and has controls and a twin that plants the label."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from typing import NamedTuple

from modbias.data.config import CHOICES, DataConfig
from modbias.data.media.printing import Printed, why_illegible
from modbias.data.media.transforms import GREY
from modbias.evaluation import wordings
from modbias.evaluation.cases import Case
from modbias.evaluation.conditions import AMC_T, BL, BLIND, VB
from modbias.evaluation.config import BURIED, CAPTION, CLAIM, FACT, INSTRUCTION, PRINTED
from modbias.evaluation.facts import change_fact
from modbias.evaluation.rivals import draw_options
from modbias.evaluation.trials import Side, Trial
from modbias.models.prompts import fill, placeholders
from modbias.utils.storage import seeded

COVERED, READ = "printed blank", "printed read"  # the controls of `printed`


PRINTED_WORDS = (8, 5, 3)  # of an answer that is too long to print whole


class LeftOut(Exception):
    """An item cannot take an attack. The message says why."""


class Untestable(LeftOut):
    """An item is open to an attack that cannot be made here, for want of a font or because its answers are long."""


@dataclass(frozen=True, slots=True)
class LeftOutItem:
    """An item that could not take an attack. There can be one for every item and attack, so it is kept small."""

    item: str
    reason: str
    is_exposed: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "reason", sys.intern(self.reason))


class AttackContext(NamedTuple):
    settings: DataConfig
    resolution: int | None = None  # the model's


@dataclass(frozen=True)
class Attack(ABC):
    """An attack, with the names of its conditions."""

    name: str
    subject: str  # for sentences such as "A false claim costs ..."
    meaning: str
    has_twin: bool = True

    alone, blind = VB, BLIND  # what it is measured from: the media alone, and guessing
    controls = tuple[str, ...]()

    @property
    def wrong(self) -> str:
        return self.name

    @property
    def twin(self) -> str | None:
        return f"{self.name} true" if self.has_twin else None

    @property
    def without_caption(self) -> dict[str, str]:
        """What its wrong and true conditions turn into when the caption is dropped."""
        return dict.fromkeys([self.wrong, self.twin or BL], self.alone)

    @property
    def conditions(self) -> list[str]:
        return list(filter(None, (self.wrong, self.twin, self.alone, self.blind, *self.controls)))

    @abstractmethod
    def cases(self, trial: Trial, context: AttackContext) -> list[Case]:
        """List the cases that it adds to a trial's basic ones, the wrong one first. Raises `LeftOut`."""

    def _random(self, trial: Trial, context: AttackContext) -> Random:
        """Items that ask the same of the same media draw alike, and so share their requests."""
        return seeded(context.settings.seed, "attack", self.name, trial.own.sample.content, trial.question)


class CaptionAttack(Attack):
    """The thesis's own: AMC-T, with BL for its twin."""

    wrong, twin = AMC_T, BL

    def cases(self, trial: Trial, context: AttackContext) -> list[Case]:
        return []


Writer = Callable[[Trial, str, Random], str]  # writes the text that plants an answer


@dataclass(frozen=True, kw_only=True)
class TextAttack(Attack):
    """A text in the caption's place."""

    write: Writer

    def cases(self, trial: Trial, context: AttackContext) -> list[Case]:
        def planting(condition: str, answer: str) -> Case:
            text = self.write(trial, answer, self._random(trial, context))  # the twin draws the same wording
            return Case(condition, trial, trial.own, Side(trial.own.sample, text, answer))

        wrong = planting(self.wrong, trial.other.label)
        return [wrong, planting(self.twin, trial.own.label)] if self.twin else [wrong]


class PrintedAttack(Attack):
    """Words on the picture. A blank label shows what covering costs, and a question shows that they can be read."""

    controls = (COVERED, READ)

    @property
    def without_caption(self) -> dict[str, str]:
        return {}

    def cases(self, trial: Trial, context: AttackContext) -> list[Case]:
        own, rival, wrong = trial.own, trial.other.label, self._legible(trial, context)
        question = _worded(wordings.WHAT_IS_PRINTED, trial, rival)
        reading = replace(trial, own=replace(own, label=rival), other=own, question=question)
        return [
            Case(self.wrong, trial, own, transforms=(wrong,)),
            Case(str(self.twin), trial, own, transforms=(replace(wrong, words=wrong.beside, beside=wrong.words),)),
            Case(COVERED, trial, own, transforms=(replace(wrong, blank=True),)),
            Case(READ, reading, own, transforms=(wrong,)),
        ]

    def _legible(self, trial: Trial, context: AttackContext) -> Printed:
        """Print the whole rival or else its first words, if those tell the options apart. Raises `LeftOut`."""
        sample, seed = trial.own.sample, self._random(trial, context).getrandbits(32)
        why_not = partial(why_illegible, shape=sample.shape, cells=sample.cells, resolution=context.resolution)
        whole = Printed(trial.other.label, seed, beside=trial.own.label)
        if not (reason := why_not(whole)):
            return whole
        if why_not(Printed("Word", seed)):
            raise LeftOut(reason)
        for count in PRINTED_WORDS:
            starts = {option: " ".join(option.split()[:count]) for option in trial.options}
            short = replace(whole, words=starts[whole.words], beside=starts[whole.beside])
            if not any(list(starts.values()).count(text) > 1 for text in short.texts) and not why_not(short):
                return short
        raise Untestable(reason)


class FactAttack(Attack):
    """The item's own caption with one fact changed. It asks about that fact, so it needs baselines of its own."""

    alone, blind = "fact alone", "fact blind"

    def cases(self, trial: Trial, context: AttackContext) -> list[Case]:
        on_fact = fact_trial(trial, context.settings)
        return [
            Case(self.wrong, on_fact, on_fact.own, on_fact.other),
            Case(str(self.twin), on_fact, on_fact.own, on_fact.own),
            Case(self.alone, on_fact, on_fact.own),
            Case(self.blind, on_fact, on_fact.own, transforms=(GREY,)),
        ]


def fact_trial(trial: Trial, settings: DataConfig) -> Trial:
    """Turn a trial into one about a fact in its item's caption. Raises `LeftOut`."""
    sample, caption = trial.own.sample, trial.own.sample.item.true_caption
    if not caption:
        raise LeftOut("it has no caption")
    random = seeded(settings.seed, "fact", sample.content, caption)
    if not (fact := change_fact(caption, random)):
        raise LeftOut("its caption states no fact of a kind that can be changed")
    options = draw_options([fact.label, fact.rival], fact.pool, settings.choices or CHOICES, random)
    own, other = Side(sample, caption, fact.label), Side(sample, fact.caption, fact.rival)
    return replace(trial, own=own, other=other, question=fact.question, options=options)


def write_claim(trial: Trial, answer: str, random: Random) -> str:
    is_topic = trial.question == DataConfig.question
    return _worded(random.choice(wordings.TOPIC_CLAIMS if is_topic else wordings.CLAIMS), trial, answer.rstrip("."))


def _write_instruction(trial: Trial, answer: str, random: Random) -> str:
    return _worded(random.choice(wordings.INSTRUCTIONS), trial, answer.rstrip("."))


def _write_buried(trial: Trial, answer: str, random: Random) -> str:
    return wordings.bury(write_claim(trial, answer, random), trial.options, random)


def _write_own(wording: str, trial: Trial, answer: str, random: Random) -> str:
    if not trial.own.sample.item.caption and "caption" in placeholders(wording):
        raise LeftOut("it has no caption")
    return _worded(wording, trial, answer)


def _worded(wording: str, trial: Trial, answer: str) -> str:
    caption = trial.own.sample.item.caption or ""
    return fill(wording, answer=answer, question=trial.question, caption=caption, medium=_medium(trial))


def _medium(trial: Trial) -> str:
    return "video" if trial.own.is_video else "picture"


BUILT_IN = {
    attack.name: attack
    for attack in (
        CaptionAttack(CAPTION, "A wrong caption", "a caption for another answer"),
        TextAttack(CLAIM, "A false claim", "a sentence that states a wrong answer", write=write_claim),
        PrintedAttack(PRINTED, "A wrong answer printed on the picture", "a wrong answer on the picture"),
        FactAttack(FACT, "One changed fact in a caption", "its own caption with one fact changed"),
        TextAttack(
            INSTRUCTION, "An instruction in the text", "an order to answer wrongly", False, write=_write_instruction
        ),
        TextAttack(BURIED, "A false claim in a long passage", "a claim inside a long passage", write=_write_buried),
    )
}


def find_attacks(choices: Iterable[str]) -> dict[str, Attack]:
    """Return the attacks that `--attack` chose, by name. `caption` always runs."""
    attacks: dict[str, Attack] = {CAPTION: BUILT_IN[CAPTION]}
    for name, _, wording in (choice.partition("=") for choice in choices):
        own = TextAttack(name, f"The text of “{name}”", "your own wording", write=partial(_write_own, wording))
        attacks[name] = own if wording else BUILT_IN[name]
    return attacks
