from collections import Counter
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, maximum_bipartite_matching

from modbias.data.items import Item
from modbias.data.media.frames import Shape
from modbias.data.sampling import Sample
from modbias.evaluation.pairing import pair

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
