"""Rules that combine a model's answers to an input and to each half of it."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from modbias.mitigations.scores import MitigationContext, OptionScores, Passes, normalised

if TYPE_CHECKING:
    from modbias.utils.stats import Floats
if TYPE_CHECKING:  # --help imports this module, and should not wait for NumPy
    pass


LEAST_PROBABILITY = 1e-4  # a server reports 0 for a letter outside its top list

Probabilities = tuple[float, ...]

BLUR = 0.1  # Sinkhorn's ε, as a share of the largest cost


def contrast(passes: Passes, context: MitigationContext) -> OptionScores:
    """Score each option by log p − weight × log p(grey, the same caption), both averaged over the orders."""
    both, caption, weight = passes.both, passes.caption, context.contrast_weight
    if not (both.probs and caption.probs):
        return caption if both.probs else both  # an answer in words was contrasted token by token
    scores = (p / max(grey, LEAST_PROBABILITY) ** weight for p, grey in zip(both.probs, caption.probs, strict=True))
    return replace(both, orders=[normalised(dict(zip(both.options, scores, strict=True)))])


def media_alone(passes: Passes, context: MitigationContext) -> OptionScores:
    return passes.media


def average(passes: Passes, context: MitigationContext) -> OptionScores:
    """Average the answers from the media alone and from the caption alone (thesis, section 5.3.3)."""
    return _joined(passes, lambda seen, read: [(p + q) / 2 for p, q in zip(seen, read, strict=True)])


def barycentre(passes: Passes, context: MitigationContext) -> OptionScores:
    """Take the transport barycentre of the same two answers.

    Probability moves cheaply between options of like meaning, so one that lies between the two answers can win.
    """

    def join(seen: Probabilities, read: Probabilities) -> list[float]:
        assert context.embed
        return transport_barycentre(seen, read, context.embed(passes.both.options))

    return _joined(passes, join)


def transport_barycentre(one: Probabilities, other: Probabilities, places: "Floats", blur: float = BLUR) -> list[float]:
    """Return the entropic barycentre of two distributions, with squared distance between `places` as the cost."""
    import numpy as np
    import ot

    cost = ot.dist(places, places)
    found = ot.bregman.barycenter(np.column_stack([one, other]), cost / max(cost.max(), 1e-9), blur, warn=False)
    # Rounded, so that a true tie stays one and goes to the first option.
    return list((found / found.sum()).round(12).tolist())


def _joined(passes: Passes, join: Callable[[Probabilities, Probabilities], list[float]]) -> OptionScores:
    both, media, caption, has_halves = passes
    if not has_halves:
        return both
    if not (media.probs and caption.probs):
        return media if media.error else caption
    return replace(media, orders=[dict(zip(media.options, join(media.probs, caption.probs), strict=True))])
