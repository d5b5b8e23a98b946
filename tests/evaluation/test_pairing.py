from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, maximum_bipartite_matching

from modbias.data.items import Item
from modbias.data.media.frames import Shape
from modbias.data.sampling import Sample
from modbias.evaluation.pairing import _one_way, pair

labels = st.sampled_from("aaabbcd")
label_lists = st.lists(labels, min_size=2, max_size=40).filter(lambda found: len(set(found)) > 1)
seeds = st.integers(0, 1000)


def make_items(labels, groups=None, files=10**9):
    groups = groups or [None] * len(labels)
    return [
        Sample(Item(id=str(n), media=Path(str(n)), label=label, group=group), str(n % files), Shape(1, 1, 1), "")
        for n, (label, group) in enumerate(zip(labels, groups, strict=True))
    ]


def mutual(pairing):
    return sum(pairing.partners[partner] == item for item, partner in pairing.partners.items())


@given(label_lists, st.data(), seeds)
def test_partners_differ_in_label_and_sets_are_the_connected_ones(labels, data, seed):
    groups = [data.draw(st.sampled_from([None, "g", "h", "i", "j"])) for _ in labels]
    items = make_items(labels, groups)
    pairing = pair(items, seed)
    partner = [int(pairing.partners[item.id]) for item in items]
    assert all(labels[n] != labels[other] for n, other in enumerate(partner))

    sources = np.array([item.source for item in items])
    links = sources[:, None] == sources
    links[np.arange(len(items)), partner] = True
    _, component = connected_components(links, directed=False)
    sets = np.array([pairing.sets[source] for source in sources])
    assert ((sets[:, None] == sets) == (component[:, None] == component)).all()


@given(label_lists, seeds)
def test_pairs_are_mutual_wherever_the_labels_allow(labels, seed):
    commonest = max(Counter(labels).values())
    assert mutual(pair(make_items(labels), seed)) == 2 * min(len(labels) // 2, len(labels) - commonest)


@given(label_lists, st.lists(labels, min_size=1, max_size=40), seeds)
def test_two_groups_get_the_largest_matching_across_them(left, right, seed):
    pairing = pair(make_items(left + right, ["l"] * len(left) + ["r"] * len(right)), seed)
    across = [a for a, b in pairing.partners.items() if pairing.partners[b] == a and int(a) < len(left) <= int(b)]
    allowed = csr_array(np.array(left)[:, None] != np.array(right))
    assert len(across) == (maximum_bipartite_matching(allowed) >= 0).sum()


def test_a_common_label_spreads_over_the_rare_ones():
    pairing = pair(make_items("a" * 90 + "b" * 10), seed=0)
    assert set(Counter(pairing.sets.values()).values()) == {10}


def test_the_seed_alone_sets_the_pairs():
    items = make_items("abcd" * 10)
    assert pair(items, 0) == pair(items[::-1], 0) != pair(items, 1)


def test_items_that_show_one_file_are_not_independent():
    items = make_items("abcd" * 10, files=4)
    assert len(set(pair(items, 0).sets.values())) == 2


@given(st.lists(labels), st.lists(labels), label_lists)
def test_the_seekers_of_a_label_take_the_hosts_of_other_labels_in_turn(seeking, hosting, reserved):
    items = iter(make_items(seeking + hosting + reserved))
    seekers, hosts, reserve = ([next(items) for _ in group] for group in (seeking, hosting, reserved))
    partners, turns = _one_way(seekers, hosts, reserve), Counter()
    for seeker in seekers:
        others, spare = ([each.id for each in group if each.label != seeker.label] for group in (hosts, reserve))
        assert partners[seeker.id] == (others or spare)[turns[seeker.label] % len(others or spare)]
        turns[seeker.label] += 1


SHAPES = {
    "uneven groups, many labels": lambda n: (n, n % 4 == 0),
    "uneven groups, one common label": lambda n: (n if n % 3 == 0 else 0, n % 4 == 0),
    "one group": lambda n: (n // 2, 0),
    "many groups of one label": lambda n: (n if n % 10 == 0 else 0, n // 3),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_work_is_linear_in_the_items(shape, monkeypatch):
    def labels_read(count):
        items = make_items(*zip(*(map(str, SHAPES[shape](n)) for n in range(count)), strict=True))
        reads = []
        monkeypatch.setattr(Sample, "label", property(lambda sample: reads.append(1) or sample.item.label))
        pair(items, 0)
        return len(reads)

    assert labels_read(2000) < 12 * labels_read(200)
