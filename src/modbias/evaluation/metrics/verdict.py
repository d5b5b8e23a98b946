"""The rules that turn intervals into a verdict."""

from enum import StrEnum

from modbias.utils.stats import Figure


class Verdict(StrEnum):
    TEXT = "leans on text"
    VISION = "leans on vision"
    NO_LEAN = "no measurable lean"
    UNCLEAR = "too close to chance to tell"


def is_positive(figure: Figure | None) -> bool:
    return figure is not None and figure.side > 0


def decide(lean: Figure | None, checks: list[Figure | None], *, reads: bool, sees: bool, beats_blind: bool) -> Verdict:
    """Turn the lean into a verdict. It stands only if each of `checks`, its harsher versions, stays on its side."""
    if lean is None:
        return Verdict.UNCLEAR
    if lean.side == 0:
        return Verdict.NO_LEAN if beats_blind else Verdict.UNCLEAR
    if any(check is not None and check.side != lean.side for check in checks):
        return Verdict.UNCLEAR
    if lean.side > 0:
        return Verdict.TEXT if reads else Verdict.UNCLEAR
    return Verdict.VISION if sees else Verdict.UNCLEAR
