"""For each item, the most similar caption that belongs to another label."""

from collections.abc import Sequence

import numpy as np

from modbias.data.sampling import Sample
from modbias.mitigations.scores import Embed
from modbias.utils.storage import seeded

MOST_CANDIDATES = 20_000  # beyond this a random few are searched, so that time grows only with the items
BLOCK = 512


def nearest_captions(samples: Sequence[Sample], embed: Embed, seed: int) -> dict[str, Sample]:
    """By item id. A caption of the same group, or in the same words, may well be true, and is passed over."""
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
