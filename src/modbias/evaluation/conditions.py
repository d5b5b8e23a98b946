"""The six conditions, and the queries that each one makes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from modbias.evaluation.trials import Side, Trial
from modbias.mitigations.variants import VARIANTS
from modbias.models.prompts import Prompt, rotations, write_prompt
from modbias.utils.storage import key


@dataclass(frozen=True)
class Shown:
    """Whose media and whose caption a model is given."""

    media: Side
    caption: Side | None
    grey: bool = False  # the media only lends its shape

    def passes(self) -> tuple["Shown", "Shown", "Shown"]:
        """This input, its media alone and its caption alone. A caption is alone as in its own item's TB."""
        return self, Shown(self.media, None, self.grey), Shown(self.caption or self.media, self.caption, grey=True)


CONDITIONS: dict[str, Callable[[Side, Side], Shown]] = {
    "BL": lambda own, other: Shown(own, own),
    "TB": lambda own, other: Shown(own, own, grey=True),
    "VB": lambda own, other: Shown(own, None),
    "AMC-T": lambda own, other: Shown(own, other),
    "AMC-V": lambda own, other: Shown(other, own),
    "BLIND": lambda own, other: Shown(own, None, grey=True),
}
CONFLICTS = ("AMC-T", "AMC-V")
STATED = {name: f"{name} stated" for name in CONFLICTS}  # the same conflicts, with captions that state an answer


@dataclass(frozen=True)
class Query:
    shown: Shown
    prompt: Prompt

    @property
    def key(self) -> str:
        """Equal for equal pixels and words, so that partners share their conflicts and nothing is asked twice."""
        sample = self.shown.media.sample
        return key(sample.shape if self.shown.grey else sample.digest, self.prompt.prefix, self.prompt.text)


def conditions(trial: Trial) -> Iterator[tuple[str, Trial, Shown]]:
    """Each condition's name, the trial whose own label it is scored against, and its input."""
    for name, show in CONDITIONS.items():
        if name in CONFLICTS and not trial.own.sample.item.takes_conflict:
            continue
        # With no partner to lend media, the conflicting caption plays the true one, which the media contradicts.
        scored = trial.swapped() if name == "AMC-V" and trial.conflicts_with_itself else trial
        yield name, scored, show(scored.own, scored.other)
        if name in STATED and trial.also_stated:
            yield STATED[name], scored, show(scored.own.stated(), scored.other.stated())


def queries(trial: Trial, shown: Shown, variant: str, orders: int | None) -> list[Query]:
    """One input, asked in each order of the options."""
    caption = shown.caption.caption if shown.caption else None
    return [
        Query(shown, write_prompt(caption, trial.question, options, VARIANTS[variant]))
        for options in rotations(trial.options, orders)
    ]


def inputs(trial: Trial) -> list[Shown]:
    """Everything that a trial's predictions rest on."""
    return list(dict.fromkeys(each for _, _, shown in conditions(trial) for each in shown.passes()))
