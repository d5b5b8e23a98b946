"""The conditions of an audit: whose media and whose caption the model is given, and what is done to the media."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from modbias.data.media.transforms import GREY, Transform

Whose = Literal["own", "other"]  # the item's, or that of the side that contradicts it


@dataclass(frozen=True)
class Condition:
    meaning: str  # for reports
    media: Whose = "own"
    caption: Whose | None = None
    transforms: tuple[Transform, ...] = ()

    @property
    def is_conflict(self) -> bool:
        return "other" in (self.media, self.caption)


# The thesis's names. The harm and the indices are defined on these six.
BL, TB, VB, AMC_T, AMC_V, BLIND = THESIS_CONDITIONS = ("BL", "TB", "VB", "AMC-T", "AMC-V", "BLIND")

CONDITIONS = {
    BL: Condition("picture and true caption", caption="own"),
    TB: Condition("true caption, grey picture", caption="own", transforms=(GREY,)),
    VB: Condition("picture, no caption"),
    AMC_T: Condition("picture, wrong caption", caption="other"),
    AMC_V: Condition("true caption, wrong picture", media="other", caption="own"),
    BLIND: Condition("neither: guessing", transforms=(GREY,)),
}
STATED = {name: f"{name} stated" for name in (AMC_T, AMC_V)}  # asked under a gate, with captions that state an answer


def describe(names: Iterable[str]) -> dict[str, list[str]]:
    """List each condition's transforms with their fields, for a run's record."""
    return {name: list(map(repr, CONDITIONS[name].transforms)) for name in names}


def without_conflict() -> list[str]:
    """Name the conditions that apply to every item, also to a pair that has no conflict."""
    return [name for name, condition in CONDITIONS.items() if not condition.is_conflict]
