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
    calibrated,
    contrast,
    media_alone,
)
from modbias.mitigations.verify import verify
from modbias.models.config import EncoderConfig
from modbias.models.prompts import Wording
from modbias.utils.config import option

PLAIN = "plain"
CONTRAST = "contrast"
DROP_CAPTION = "drop-caption"
CALIBRATE = "drop-and-calibrate"
VERIFY = "verify"
ATTENTION_BIAS = "attention-bias"
AVERAGE = "average"
BARYCENTRE = "barycentre"

# These were fitted on training data, as the manual's results describe.
CONTRAST_WEIGHT = 0.7
BIAS = 1.0

Rule = Callable[[Passes, MitigationContext], OptionScores]


@dataclass(frozen=True)
class Variant(Wording):
    """A mitigation: a rewording of the prompt, or a rule over the answers to it and to its parts."""

    rule: Rule | None = None
    passes: tuple[str, ...] = ("both",)  # the fields of `Passes` that the rule reads
    passes_in_words: tuple[str, ...] | None = ("both",)  # None if it needs options
    contrasts: bool = False  # whether answers in words are decoded contrastively
    attention_bias: float = 0.0
    does: str = ""
    for_pictures: str = ""  # the instruction, if it speaks of a video

    def about(self, is_video: bool) -> Self:
        return self if is_video or not self.for_pictures else replace(self, instruction=self.for_pictures)

    @property
    def needs_options(self) -> bool:
        return self.passes_in_words is None

    @property
    def description(self) -> str:
        return self.does or f"Adds “{self.instruction or self.prefix}”"


def _instruction(sentence: str) -> Variant:
    return Variant(instruction=sentence, for_pictures=sentence.replace("video", "picture"))


def _of_halves(rule: Rule, does: str) -> Variant:
    return Variant(rule=rule, passes=("both", "media", "caption"), passes_in_words=None, does=does)


# The instructions are those of the thesis, section 3.2.1. It gives no wording for its prefix, so that uses the
# example with which the section opens.
VARIANTS = {
    PLAIN: Variant(),
    "prompt-equal": _instruction("Consider both the video and text equally in your analysis."),
    "prompt-differ": _instruction("The video and text may contain different information; evaluate both carefully."),
    "prompt-weigh": _instruction("Weigh visual and textual information equally in making your determination."),
    "prefix": Variant(prefix="Please pay equal attention to both textual and visual content."),
    "caption-first": Variant(caption_first=True, does="Puts the caption before the picture."),
    VERIFY: Variant(
        rule=verify,
        passes=("media", "caption", "blind"),
        passes_in_words=("both", "media", "check"),
        does="Takes the caption as evidence, and keeps what it says only where the picture allows.",
    ),
    CONTRAST: Variant(
        rule=contrast,
        passes=("both", "caption"),
        contrasts=True,
        does="Discounts what the model would answer from the caption alone.",
    ),
    ATTENTION_BIAS: Variant(attention_bias=BIAS, does="Attends more to the picture, and less to the caption."),
    AVERAGE: _of_halves(average, "Averages the answers from the picture alone and from the caption alone."),
    BARYCENTRE: _of_halves(barycentre, "Takes the transport barycentre of those two single answers."),
    DROP_CAPTION: Variant(
        rule=media_alone, passes=("media",), passes_in_words=("media",), does="Leaves the caption out: the trivial fix."
    ),
    CALIBRATE: Variant(
        rule=calibrated,
        passes=("media", "blind"),
        passes_in_words=None,
        does="Leaves the caption out, and discounts what the model guesses with no input: the strongest trivial fix.",
    ),
}
EVERY_FIX = [name for name in VARIANTS if name != PLAIN]
MITIGATIONS = [name for name in EVERY_FIX if name != ATTENTION_BIAS]  # those that any model takes, and `all` means


def with_own(choices: Iterable[str]) -> dict[str, Variant]:
    """Return the table of variants, with the user's own among `choices`, which are written NAME=sentence."""
    own = (choice.partition("=") for choice in choices)
    return VARIANTS | {name: Variant(instruction=sentence) for name, _, sentence in own if sentence}


class MitigationConfig(EncoderConfig):
    contrast_weight: float = option("For --mitigate contrast, from 0 to 1.", "W", default=CONTRAST_WEIGHT, ge=0, le=1)
    wrong_share: float = option("For --mitigate verify: how often the text is wrong.", "SHARE", default=0.5, ge=0, le=1)
    orders: int | None = option("Rotations of the options to ask.", "N", default=None, shown="one per option", ge=1)
