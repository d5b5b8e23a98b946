import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from modbias.models.hf.prefix_tree import Pack, pack_tree, tree_mask


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=8), min_size=1, max_size=12), st.integers(1, 30))
def test_each_token_sees_exactly_its_own_prefix(sequences, budget):
    slots, ended, total = [], {}, 0
    for pack in pack_tree(sequences, budget):
        slots = np.array([slots[slot] for slot in pack.kept] + list(zip(pack.positions, pack.tokens, strict=True)))
        slots = slots.tolist()
        beside = Pack([], [0] * 40, list(range(40)), {0: list(range(40))})
        mask = tree_mask([pack, beside], [len(pack.kept), 9], torch.device("cpu"), torch.float32)[0, 0]
        real = [*range(len(pack.kept)), *range(9, 9 + len(pack.tokens))]
        seen = mask[: len(pack.tokens)].eq(0).numpy()
        assert seen.sum() == seen[:, real].sum(), "padding is hidden"
        contexts = [np.array(slots)[visible].tolist() for visible in seen[:, real]]
        assert all([position for position, _ in context] == list(range(len(context))) for context in contexts)
        ended |= {
            index: [token for _, token in contexts[end]] for index, end in zip(pack.paths, pack.ends, strict=True)
        }
        total += len(pack.tokens)
    assert ended == dict(enumerate(sequences))
    prefixes = {tuple(sequence[:end]) for sequence in sequences for end in range(1, len(sequence) + 1)}
    assert total == len(prefixes) + len(sequences) - len(set(map(tuple, sequences)))
