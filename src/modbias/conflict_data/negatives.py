"""Hard negatives: the wrong and irrelevant captions that an item borrows from others."""

from collections.abc import Mapping, Sequence
from random import Random

import numpy as np

from modbias.data.sampling import Sample
from modbias.data.splits import group_by
from modbias.evaluation.trials import Side, own_side
from modbias.utils.stats import Embed
from modbias.utils.storage import seeded

# For data with so few labels that every real caption supports an option.
SAYS_NOTHING = ("Uploaded last week.", "Part two of three.", "Thanks for watching.", "From the archive.")

MOST_CANDIDATES = 20_000  # beyond this a random few are searched, so that time grows only with the items
BLOCK = 512

Captions = Mapping[str, list[str]]  # all those of an item that has several, by its id


class NegativeSampler:
    """Draws true, wrong and irrelevant captions from `samples`."""

    def __init__(self, samples: Sequence[Sample], captions: Captions) -> None:
        self.captions = captions
        labelled = [sample for sample in samples if sample.label and sample.item.takes_conflict]
        self.with_questions = [sample for sample in labelled if sample.item.question]
        self.by_label = group_by((each for each in labelled if not each.item.question), lambda each: each.label)
        self.labels = sorted(self.by_label)

    def side(self, sample: Sample, random: Random) -> Side:
        """Return the item's label with one of its true captions."""
        side = own_side(sample)
        if sample.id in self.captions and side.caption == sample.item.caption:
            return Side(sample, random.choice(self.captions[sample.id]), side.label)
        return side

    def partner(self, sample: Sample, random: Random) -> Side:
        """Draw an item of another label, for an item without a question. It needs two labels or more."""
        label = next(label for label in random.sample(self.labels, 2) if label != sample.label)
        return self.side(random.choice(self.by_label[label]), random)

    def irrelevant(self, sample: Sample, other: Side, pool: Sequence[str], random: Random) -> tuple[str, Sequence[str]]:
        """Return a caption that supports none of the options, and the answers from which to draw those."""
        if sample.item.question:
            unrelated = random.choice(self.with_questions or [sample])
            if unrelated.label not in (*pool, sample.label, other.label) and unrelated.source != sample.source:
                return self.side(unrelated, random).caption, pool
        elif len(pool) > 2:
            return other.caption, [label for label in pool if label != other.label]
        return random.choice(SAYS_NOTHING), pool


def nearest_captions(samples: Sequence[Sample], embed: Embed, seed: int) -> dict[str, Sample]:
    """Find, by id, the item with the nearest caption that is likely false: of another label, group and wording."""
    shuffled = sorted(samples, key=lambda sample: seeded(seed, "nearest", sample.id).random())
    texts = [str(sample.item.caption) for sample in shuffled]
    if not texts:
        return {}
    traits = ([s.label for s in shuffled], [s.source for s in shuffled], [t.casefold().strip(".") for t in texts])
    numbers = np.array([_numbered(values) for values in traits])
    candidates, found = embed(texts[:MOST_CANDIDATES]), dict[str, Sample]()
    for start in range(0, len(shuffled), BLOCK):
        rows = slice(start, start + BLOCK)
        vectors = candidates[rows] if rows.stop <= len(candidates) else embed(texts[rows])
        allowed = (numbers[:, rows, None] != numbers[:, None, :MOST_CANDIDATES]).all(axis=0)
        best = np.where(allowed, vectors @ candidates.T, -np.inf).argmax(axis=1)
        choices = zip(shuffled[rows], best, allowed.any(axis=1), strict=True)
        found |= {sample.id: shuffled[index] for sample, index, has_any in choices if has_any}
    return found


def _numbered(values: list[str]) -> list[int]:
    numbers: dict[str, int] = {}
    return [numbers.setdefault(value, len(numbers)) for value in values]
