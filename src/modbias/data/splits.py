"""Dividing items among splits, so that no group and no media is in two."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from scipy.cluster.hierarchy import DisjointSet

from modbias.data.sampling import Sample
from modbias.utils.errors import InputError
from modbias.utils.storage import seeded


def split_by_group(samples: Sequence[Sample], shares: Mapping[str, float], seed: int) -> dict[str, list[Sample]]:
    """Each set of linked items goes to the split that lacks the most. Large sets go first, and no split stays empty."""
    linked = DisjointSet(name for sample in samples for name in (sample.source, sample.digest))
    for sample in samples:
        linked.merge(sample.source, sample.digest)
    sets: dict[str, list[str]] = defaultdict(list)
    for sample in samples:
        sets[linked[sample.source]].append(sample.id)
    if len(sets) < len(shares):
        raise InputError(
            f"The items form too few groups ({len(sets)}) for {len(shares)} splits. "
            "Add other groups, or make one split with --validation 0 --test 1."
        )
    sizes, places = dict.fromkeys(shares, 0), dict[str, str]()
    ordered = sorted(sets.values(), key=lambda ids: (-len(ids), seeded(seed, "split", min(ids)).random()))
    for done, members in enumerate(ordered):
        empty = [split for split, size in sizes.items() if not size]
        candidates = empty if len(empty) == len(ordered) - done else shares
        split = max(candidates, key=lambda split: shares[split] * len(samples) - sizes[split])
        sizes[split] += len(members)
        places |= dict.fromkeys(members, split)
    return {split: [sample for sample in samples if places[sample.id] == split] for split in shares}
