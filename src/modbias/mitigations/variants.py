"""The table of mitigations, and their options. `plain` is the model as it is."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

from modbias.mitigations.rules import (
    MitigationContext,
    OptionScores,
    Passes,
    average,
    barycentre,
    contrast,
    media_alone,
)
from modbias.models.config import EncoderConfig
from modbias.models.prompts import Wording
from modbias.utils.config import option

PLAIN = "plain"
CONTRAST = "contrast"
DROP_CAPTION = "drop-caption"
AVERAGE = "average"
BARYCENTRE = "barycentre"

CONTRAST_WEIGHT = 0.7  # fitted on training data, as the manual's results describe


@dataclass(frozen=True)
class Variant(Wording):
    """A mitigation: a rewording of the prompt, or a rule over the answers to it and to its two halves."""

    rule: Callable[[Passes, MitigationContext], OptionScores] | None = None
    needs_options: bool = False
    contrasts: bool = False  # whether answers in words are decoded contrastively
    does: str = ""
    for_pictures: str = ""  # the instruction, if it speaks of a video

    def about(self, is_video: bool) -> Self:
        return self if is_video or not self.for_pictures else replace(self, instruction=self.for_pictures)

    @property
    def description(self) -> str:
        return self.does or f"Adds “{self.instruction or self.prefix}”"


def _instruction(sentence: str) -> Variant:
    return Variant(instruction=sentence, for_pictures=sentence.replace("video", "picture"))


# The instructions are those of the thesis, section 3.2.1. It gives no wording for its prefix, so that uses the
# example with which the section opens.
VARIANTS = {
    PLAIN: Variant(),
    "prompt-equal": _instruction("Consider both the video and text equally in your analysis."),
    "prompt-differ": _instruction("The video and text may contain different information; evaluate both carefully."),
    "prompt-weigh": _instruction("Weigh visual and textual information equally in making your determination."),
    "prefix": Variant(prefix="Please pay equal attention to both textual and visual content."),
    "caption-first": Variant(caption_first=True, does="Puts the caption before the picture."),
    CONTRAST: Variant(
        rule=contrast, contrasts=True, does="Discounts what the model would answer from the caption alone."
    ),
    AVERAGE: Variant(
        rule=average, needs_options=True, does="Averages the answers from the picture alone and from the caption alone."
    ),
    BARYCENTRE: Variant(
        rule=barycentre, needs_options=True, does="Takes the transport barycentre of those two single answers."
    ),
    DROP_CAPTION: Variant(rule=media_alone, does="Leaves the caption out: the trivial fix."),
}
MITIGATIONS = [name for name in VARIANTS if name != PLAIN]


def with_own(choices: Iterable[str]) -> dict[str, Variant]:
    """Return the table of variants, with the user's own among `choices`, which are written NAME=sentence."""
    own = (choice.partition("=") for choice in choices)
    return VARIANTS | {name: Variant(instruction=sentence) for name, _, sentence in own if sentence}


class MitigationConfig(EncoderConfig):
    contrast_weight: float = option("For --mitigate contrast, from 0 to 1.", "W", default=CONTRAST_WEIGHT, ge=0, le=1)
    orders: int | None = option("Rotations of the options to ask.", "N", default=None, shown="one per option", ge=1)
