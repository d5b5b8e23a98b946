"""Packing token sequences so that each shared prefix is run once."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray

CPU_PACK_TOKENS = 560
ACCELERATOR_PACK_TOKENS = 2048
ACCELERATOR_BATCH_TOKENS = 16384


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

    def reach(self) -> NDArray[np.int64]:
        """For each slot, the last that may attend to it. The walk is depth first, so all those between may too."""
        last = np.full(len(self.kept) + len(self.tokens), -1)
        for path in self.paths.values():
            last[path] = path[-1]
        return last


def tree_mask(packs: Sequence[Pack], before: Sequence[int], device: torch.device, dtype: torch.dtype) -> torch.Tensor:
    """The additive mask of a batch with a pack in each row, so that a token sees only itself and its ancestors.

    `before` counts each row's cached tokens: a prefix, then those that its pack keeps. Both the cached and the new
    tokens are padded on the right.
    """
    cached, width = max(before), max(len(pack.tokens) for pack in packs)
    reach = np.tile(np.arange(-cached, width), (len(packs), 1))  # padding is seen only by itself
    for row, pack, count in zip(reach, packs, before, strict=True):
        kept, last = len(pack.kept), pack.reach() - len(pack.kept)
        row[: count - kept], row[count - kept : count] = width, last[:kept]
        row[cached : cached + len(pack.tokens)] = last[kept:]
    queries, keys = (torch.arange(start, width, device=device, dtype=torch.float32) for start in (0, -cached))
    # Above 0 where a query comes before the key, or after its reach. A CPU does this far faster than comparisons.
    beyond = queries[:, None] - torch.from_numpy(reach).to(device, torch.float32)[:, None, None]
    hidden = beyond.clamp_(min=keys - queries[:, None]).clamp_(0, 1)
    return hidden.to(dtype).mul_(torch.finfo(dtype).min)


def as_rows(sequences: Sequence[Sequence[int]], padding: int) -> NDArray[np.int64]:
    rows = np.full((len(sequences), max(map(len, sequences))), padding)
    for row, sequence in zip(rows, sequences, strict=True):
        row[: len(sequence)] = sequence
    return rows


def batch_size(device: str) -> int:
    """Tokens in one pass, over all of its rows."""
    return CPU_PACK_TOKENS if device == "cpu" else ACCELERATOR_BATCH_TOKENS


def pack_size(device: str) -> int:
    """Tokens in a pack: few keep attention cheap on a CPU, and many keep an accelerator busy."""
    return CPU_PACK_TOKENS if device == "cpu" else ACCELERATOR_PACK_TOKENS


def shared_length(one: Sequence[int], other: Sequence[int]) -> int:
    return next((i for i, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def tree_size(sequences: Sequence[list[int]]) -> int:
    return sum(len(after) - shared_length(before, after) for before, after in pairwise([[], *sorted(sequences)]))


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
