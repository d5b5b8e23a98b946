"""Giving each item a partner of another label."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, cycle
from operator import attrgetter
from typing import TypeVar

from modbias.data.sampling import Sample
from modbias.data.splits import group_by
from modbias.utils.storage import seeded

T = TypeVar("T")
Group = list[Sample]

_label = attrgetter("label")


@dataclass
class Pairing:
    partners: dict[str, str] = field(default_factory=dict)  # by item id
    sets: dict[str, int] = field(default_factory=dict)  # by source: the sources that partners connect share a number


def pair(items: Sequence[Sample], seed: int) -> Pairing:
    """Give each item a partner of another label. The items must hold two labels or more.

    Groups are matched in twos, and items are paired across each match. That keeps the connected sets small, and so the
    intervals narrow.
    """
    shuffled = sorted(items, key=attrgetter("id"))
    seeded(seed, "pairing").shuffle(shuffled)
    groups = group_by(shuffled, lambda item: item.source)
    unmatched: list[Group]
    if len(groups) == 1:
        matches, unmatched = [_split_lone_group(shuffled)], []
    else:
        matches, unmatched = _match(sorted(groups.values(), key=len), _group_kind)

    pairing = Pairing()
    for number, (left, right) in enumerate(matches):
        for one, other in _match_across(left, right):
            pairing.partners |= {one.id: other.id, other.id: one.id}
        guests = [item for group in unmatched[number :: len(matches)] for item in group]
        for seekers, hosts, reserve in ((left, right, left), (right, left, right), (guests, left + right, [])):
            alone = [item for item in seekers if item.id not in pairing.partners]
            pairing.partners |= _one_way(alone, hosts, reserve)
        pairing.sets |= {item.source: number for item in left + right + guests}
    return pairing


def _group_kind(group: Group) -> Hashable:
    """Return a value that two groups share only if they cannot be matched: all their items have one label."""
    labels = set(map(_label, group))
    return labels.pop() if len(labels) == 1 else id(group)


def _split_lone_group(items: Group) -> tuple[Group, Group]:
    pairs, rest = _match(items, _label)
    return [one for one, _ in pairs] + rest, [other for _, other in pairs]


def _match(members: list[T], kind: Callable[[T], Hashable]) -> tuple[list[tuple[T, T]], list[T]]:
    """Make as many pairs of different kinds as there can be, and return them with what is left over."""
    pairs: list[tuple[T, T]] = []
    waiting: list[T] = []  # always of one kind
    waiting_kind: Hashable = None
    for member in members:
        if waiting and kind(member) != waiting_kind:
            pairs.append((waiting.pop(), member))
        else:
            waiting.append(member)
            waiting_kind = kind(member)
    for index, (one, other) in enumerate(pairs[:]):
        if len(waiting) >= 2 and waiting_kind not in (kind(one), kind(other)):
            pairs[index] = (one, waiting.pop())
            pairs.append((waiting.pop(), other))
    return pairs, waiting


def _match_across(left: Group, right: Group) -> list[tuple[Sample, Sample]]:
    """Make as many pairs of different labels, one from each side, as there can be."""
    pairs, stuck, unseen = [], [], right[:]
    passed: Group = []  # always of one label
    for item in left:
        if passed and passed[-1].label != item.label:
            pairs.append((item, passed.pop()))
            continue
        while unseen and unseen[-1].label == item.label:
            passed.append(unseen.pop())
        if unseen:
            pairs.append((item, unseen.pop()))
        else:
            stuck.append(item)
    for index, (one, other) in enumerate(pairs[:]):
        if stuck and passed and passed[-1].label not in (one.label, other.label):
            pairs[index] = (one, passed.pop())
            pairs.append((stuck.pop(), other))
    return pairs


def _one_way(seekers: Group, hosts: Group, reserve: Group) -> dict[str, str]:
    """Spread the seekers evenly over the hosts of other labels; turn to the reserve where there are none."""

    def candidates(label: str) -> Iterator[Sample]:
        # Lazily, so that a label costs no more than its own seekers and hosts.
        pool = hosts if any(host.label != label for host in hosts) else reserve
        return cycle(host for host in pool if host.label != label)

    turns = (zip(group, candidates(label), strict=False) for label, group in group_by(seekers, _label).items())
    return {seeker.id: host.id for seeker, host in chain.from_iterable(turns)}
