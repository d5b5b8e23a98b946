"""Transport costs, against exact ones."""

from itertools import permutations

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from modbias.finetuning.methods.transport import dataset_distance, distances, transport_cost


def points(seed, *sizes):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(size, 3, generator=generator) for size in sizes]


def by_trying_all(cost):
    """Between equally many points, the best plan is a permutation."""
    return min(cost[range(len(cost)), order].mean() for order in map(list, permutations(range(len(cost)))))


@given(st.integers(0, 1000), st.integers(1, 5))
def test_sinkhorn_lies_just_above_exact_transport(seed, size):
    cost = distances(*points(seed, size, size))
    best = float(by_trying_all(cost))
    assert float(transport_cost(cost)) == pytest.approx(best, abs=1e-6)
    # A permutation is log(size) from independence, and no plan is further.
    assert best - 2e-3 <= transport_cost(cost, 0.05) <= best + 0.05 * torch.tensor(size).log() + 2e-3


def test_unequal_sets_are_equal_ones_repeated():
    cost = distances(*points(0, 2, 6))
    assert float(transport_cost(cost, 0.005)) == pytest.approx(float(by_trying_all(cost.repeat(3, 1))), abs=0.005)


def test_the_gradient_is_that_of_the_value():
    cost = distances(*points(1, 4, 3)).double().requires_grad_()
    assert torch.autograd.gradcheck(lambda cost: transport_cost(cost, 0.3), cost, eps=1e-3, atol=2e-3)


def test_the_data_set_distance_against_its_definition():
    one, other = points(2, 4, 4)

    def between(first, second):
        cost, halves = distances(first, second), (slice(0, 2), slice(2, 4))
        of_classes = torch.tensor([[by_trying_all(cost[a, b]) for b in halves] for a in halves])
        return by_trying_all(cost + of_classes.kron(torch.ones(2, 2)))

    assert float(dataset_distance(one, other, [2, 2], 0.01)) == pytest.approx(float(between(one, other)), abs=0.02)
    assert float(dataset_distance(one, one, [1, 3])) == pytest.approx(0, abs=1e-6)
    # The same points, grouped into other classes, are another data set.
    assert dataset_distance(one, one[[0, 2, 1, 3]], [2, 2]) > 0.1


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("seen", "words"), [(1, 1), (1, 5), (6, 1), (6, 5)])
def test_losses_stay_finite(dtype, seen, words):
    visual, text = ((each * 1e4).to(dtype) for each in points(3, seen, words))
    text[-1] = 0  # the embedding of padding
    visual.requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        loss = transport_cost(distances(visual, text), 0.01) + dataset_distance(
            visual, text[-1:].expand(seen, 3), [seen]
        )
    loss.backward()
    assert loss.dtype == torch.float32 and loss.isfinite() and visual.grad.isfinite().all()


def test_a_broken_cost_gives_a_broken_loss():
    assert not any(transport_cost(torch.full((2, 2), torch.nan), epsilon).isfinite() for epsilon in (0, 1))
