"""Dividing items among splits, so that no group is in two."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

T = TypeVar("T")
Key = TypeVar("Key", bound=Hashable)


def group_by(items: Iterable[T], key: Callable[[T], Key]) -> dict[Key, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def split_groups(
    groups: Sequence[list[T]], wanted: Mapping[str, float], most: Mapping[str, float] = {}, fill_all: bool = True
) -> dict[str, list[T]]:
    """Give each whole group, in turn, to the split that lacks the most items. Once none lacks any, the first gets it.

    Args:
        groups: In the order in which they are dealt.
        wanted: How many items each split should get.
        most: For some splits, a size that no group may take them past.
        fill_all: Whether the last groups go to splits that are still empty.
    """
    splits: dict[str, list[T]] = {name: [] for name in wanted}
    for done, group in enumerate(groups):
        candidates = [name for name in splits if len(splits[name]) + len(group) <= most.get(name, math.inf)]
        empty = [name for name in splits if not splits[name]]
        if fill_all and len(empty) == len(groups) - done:
            candidates = empty
        splits[max(candidates, key=lambda name: max(0, wanted[name] - len(splits[name])))] += group
    return splits
