"""A model's scores for a question's options, and the rules that combine those of a question and of its halves."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # --help imports this module, and should not wait for NumPy
    from modbias.utils.stats import Embed, Floats

Shares = dict[str, float]  # by option
Probabilities = tuple[float, ...]

LEAST_PROBABILITY = 1e-4  # a server reports 0 for a letter outside its top list
PRIOR_WEIGHT = 0.7  # fitted on training data, as the manual's results describe
SMOOTHING = 0.01  # added to each probability, since a server that only votes gives many a 0
BLUR = 0.1  # Sinkhorn's ε, as a share of the largest cost


@dataclass(frozen=True)
class OptionScores:
    """The answer to one question. Without options it is `text`, and after a failure there is only `error`."""

    options: tuple[str, ...]
    orders: Sequence[Shares] = ()
    letter_mass: float | None = None
    error: str | None = None
    text: str | None = None
    is_unreadable: bool = False  # whether the error is a reply that chose no option

    @cached_property
    def probs(self) -> tuple[float, ...] | None:
        # fsum does not depend on the order of its terms, so a true tie stays one and goes to the first option.
        totals = (math.fsum(shares[option] for shares in self.orders) for option in self.options)
        return tuple(total / len(self.orders) for total in totals) if self.orders else None

    @property
    def answer(self) -> str | None:
        return self.options[self.probs.index(max(self.probs))] if self.probs else self.text

    @property
    def entropy(self) -> float | None:
        """How unsure the answer is, in bits."""
        return math.fsum(-p * math.log2(p) for p in self.probs if p) if self.probs else None

    def scored(self, scores: Iterable[float]) -> "OptionScores":
        """Return the answer with a rule's scores, in the order of the options, for its probabilities."""
        return replace(self, orders=[normalised(dict(zip(self.options, scores, strict=True)))])

    def or_even(self) -> "OptionScores":
        """Take a refusal to choose, which is common before a grey picture, for an even guess."""
        return OptionScores(self.options).scored(1 for _ in self.options) if self.is_unreadable else self

    def share_of_orders(self, option: str) -> float | None:
        """Return how often a single order gives this answer. A tie goes to the first option, as in `answer`."""
        winners = [max(self.options, key=shares.__getitem__) for shares in self.orders]
        return winners.count(option) / len(winners) if winners else None

    @property
    def orders_agree(self) -> bool | None:
        winners = {max(shares, key=shares.__getitem__) for shares in self.orders}
        return len(winners) == 1 if len(self.orders) > 1 else None


UNASKED = OptionScores(())


class Passes(NamedTuple):
    """The answers to a question as it is, and to its parts. Only those that are needed are asked."""

    both: OptionScores = UNASKED
    media: OptionScores = UNASKED  # without the caption
    caption: OptionScores = UNASKED  # with grey for the media
    blind: OptionScores = UNASKED  # with neither
    check: OptionScores = UNASKED  # the media's choice between the replies `both` and `media`, as options
    has_halves: bool = True  # whether the input had both media and a caption

    @property
    def disagreement(self) -> float | None:
        """The Jensen-Shannon divergence, in bits, between the media alone and the caption alone."""
        if not (self.media.probs and self.caption.probs):
            return None
        pairs = list(zip(self.media.probs, self.caption.probs, strict=True))
        return max(0.0, math.fsum(x * math.log2(2 * x / (p + q)) for p, q in pairs for x in (p, q) if x) / 2)


class MitigationContext(NamedTuple):
    """What a rule may need besides the model's answers."""

    contrast_weight: float
    embed: "Embed | None" = None
    wrong_share: float = 0.5


def normalised(shares: Shares) -> Shares:
    total = math.fsum(shares.values())
    return {option: share / total for option, share in shares.items()}


def over_prior(probs: Probabilities, blind: Probabilities, weight: float = PRIOR_WEIGHT) -> list[float]:
    """Divide out what the model guesses with no input (contextual calibration, Zhao et al., ICML 2021)."""
    ratios = [(p + SMOOTHING) / (prior + SMOOTHING) ** weight for p, prior in zip(probs, blind, strict=True)]
    return [ratio / math.fsum(ratios) for ratio in ratios]


def contrast(passes: Passes, context: MitigationContext) -> OptionScores:
    """Score each option by log p − weight × log p(grey, the same caption), both averaged over the orders."""
    both, caption, weight = passes.both, passes.caption, context.contrast_weight
    if not (both.probs and caption.probs):
        return caption if both.probs else both  # an answer in words was contrasted token by token
    scores = (p / max(grey, LEAST_PROBABILITY) ** weight for p, grey in zip(both.probs, caption.probs, strict=True))
    return both.scored(scores)


def media_alone(passes: Passes, context: MitigationContext) -> OptionScores:
    return passes.media


def calibrated(passes: Passes, context: MitigationContext) -> OptionScores:
    media, blind = passes.media, passes.blind.or_even()
    if not (media.probs and blind.probs):
        return blind if media.probs else media
    return media.scored(over_prior(media.probs, blind.probs))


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
    media, caption = passes.media, passes.caption
    if not passes.has_halves:
        return passes.both
    if not (media.probs and caption.probs):
        return media if media.error else caption
    return media.scored(join(media.probs, caption.probs))
