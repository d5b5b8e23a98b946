"""Packing token sequences so that each shared prefix is run once."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

CPU_PACK_TOKENS = 560
ACCELERATOR_PACK_TOKENS = 2048


@dataclass
class Pack:
    """One forward pass over part of the tree. Slots number the kept tokens first, then the new ones."""

    kept: list[int]  # the slots of the previous pack that this one builds on
    tokens: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    paths: dict[int, list[int]] = field(default_factory=dict)  # the slots of each sequence that ends here

    @property
    def ends(self) -> list[int]:
        """Where in `tokens` each sequence ends."""
        return [path[-1] - len(self.kept) for path in self.paths.values()]

    def visible(self) -> NDArray[np.bool_]:
        """For each new token, the slots that it may attend to: itself and its ancestors."""
        slots = len(self.kept) + len(self.tokens)
        related = np.zeros((slots, slots), dtype=bool)
        for path in self.paths.values():
            related[np.ix_(path, path)] = True
        return np.tril(related)[len(self.kept) :]


def pack_size(device: str) -> int:
    """Tokens in a pack: few keep attention cheap on a CPU, and many keep an accelerator busy."""
    return CPU_PACK_TOKENS if device == "cpu" else ACCELERATOR_PACK_TOKENS


def shared_length(one: Sequence[int], other: Sequence[int]) -> int:
    return next((i for i, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def pack_tree(sequences: Sequence[list[int]], budget: int) -> Iterator[Pack]:
    """Walk the prefix tree depth first, in packs of even size and of about `budget` tokens at most.

    Only the path to the next branch is carried over, so attention stays as cheap for the last pack as for the first.
    """
    order = sorted(range(len(sequences)), key=sequences.__getitem__)
    walk = [sequences[index] for index in order]
    # A sequence never shares its last token, which must be run to be read.
    overlaps = [min(shared_length(before, after), len(after) - 1) for before, after in pairwise([[], *walk])]
    total = sum(map(len, walk)) - sum(overlaps)
    size = total / math.ceil(total / budget)

    pack = Pack(kept=[])
    path: list[int] = []
    for index, sequence, shared in zip(order, walk, overlaps, strict=True):
        path = path[:shared]
        if len(pack.tokens) >= size:
            yield pack
            pack, path = Pack(kept=path), list(range(shared))
        free = len(pack.kept) + len(pack.tokens)
        path = [*path, *range(free, free + len(sequence) - shared)]
        pack.tokens += sequence[shared:]
        pack.positions += range(shared, len(sequence))
        pack.paths[index] = path
    yield pack
