"""The items from which wrong and irrelevant captions are borrowed."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from random import Random

from modbias.data.sampling import Sample
from modbias.evaluation.trials import Side, own_side

# For data with so few labels that every real caption supports an option.
SAYS_NOTHING = ("Uploaded last week.", "Part two of three.", "Thanks for watching.", "From the archive.")


class Lenders:
    """`captions` holds all those of an item that has several, by its id."""

    def __init__(self, samples: Sequence[Sample], captions: Mapping[str, list[str]]) -> None:
        self.captions = captions
        labelled = [sample for sample in samples if sample.label and sample.item.takes_conflict]
        self.asked = [sample for sample in labelled if sample.item.question]
        self.classified: dict[str, list[Sample]] = defaultdict(list)
        for sample in labelled:
            if not sample.item.question:
                self.classified[sample.label].append(sample)
        self.labels = sorted(self.classified)

    def side(self, sample: Sample, random: Random) -> Side:
        side = own_side(sample)
        if sample.id in self.captions and side.caption == sample.item.caption:
            return Side(sample, random.choice(self.captions[sample.id]), side.label)
        return side

    def partner(self, sample: Sample, random: Random) -> Side:
        """For an item without a question. It needs two labels or more."""
        label = next(label for label in random.sample(self.labels, 2) if label != sample.label)
        return self.side(random.choice(self.classified[label]), random)

    def irrelevant(self, sample: Sample, other: Side, pool: Sequence[str], random: Random) -> tuple[str, Sequence[str]]:
        """A caption that supports none of the options, and the answers from which to draw those."""
        if sample.item.question:
            stranger = random.choice(self.asked or [sample])
            if stranger.label not in (*pool, sample.label, other.label) and stranger.source != sample.source:
                return self.side(stranger, random).caption, pool
        elif len(pool) > 2:
            return other.caption, [label for label in pool if label != other.label]
        return random.choice(SAYS_NOTHING), pool
