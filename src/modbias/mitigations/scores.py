"""A model's scores for the options of one question, averaged over the orders in which they were offered."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # --help imports this module, and should not wait for NumPy
    from modbias.utils.stats import Embed

Shares = dict[str, float]  # by option


@dataclass(frozen=True)
class OptionScores:
    """The answer to one question. Without options it is `text`, and after a failure there is only `error`."""

    options: tuple[str, ...]
    orders: Sequence[Shares] = ()
    letter_mass: float | None = None
    error: str | None = None
    text: str | None = None

    @cached_property
    def probs(self) -> tuple[float, ...] | None:
        # fsum does not depend on the order of its terms, so a true tie stays one and goes to the first option.
        totals = (math.fsum(shares[option] for shares in self.orders) for option in self.options)
        return tuple(total / len(self.orders) for total in totals) if self.orders else None

    @property
    def answer(self) -> str | None:
        return self.options[self.probs.index(max(self.probs))] if self.probs else self.text

    def share_of_orders(self, option: str) -> float | None:
        """Return how often a single order gives this answer. A tie goes to the first option, as in `answer`."""
        winners = [max(self.options, key=shares.__getitem__) for shares in self.orders]
        return winners.count(option) / len(winners) if winners else None

    @property
    def orders_agree(self) -> bool | None:
        winners = {max(shares, key=shares.__getitem__) for shares in self.orders}
        return len(winners) == 1 if len(self.orders) > 1 else None


class Passes(NamedTuple):
    """The answers to a question as it is, without its caption, and with grey for its media."""

    both: OptionScores
    media: OptionScores
    caption: OptionScores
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


def normalised(shares: Shares) -> Shares:
    total = math.fsum(shares.values())
    return {option: share / total for option, share in shares.items()}
