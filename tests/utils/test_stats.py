import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.intervals import DATA, MODELS, study
from modbias.utils.stats import Figure, change_in_size, difference, estimate, mean, over_seeds, ratio


@pytest.mark.parametrize(("right", "total"), [(1, 20), (10, 20), (47, 48), (300, 1000)])
def test_independent_items_give_the_jeffreys_interval(right, total):
    found = estimate(mean(np.arange(total) < right, 0, 1), np.arange(total))
    expected = stats.beta(right + 0.5, total - right + 0.5).interval(0.95)
    assert (found.value, found.low, found.high) == pytest.approx((right / total, *expected), abs=0.01)


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 9)), min_size=1, max_size=50))
def test_an_interval_holds_its_value_and_copies_add_no_certainty(rows):
    values, sets = np.array(rows).T
    found = estimate(mean(values, 0, 1), sets)
    assert 0 <= found.low <= found.value <= found.high <= 1
    assert found.low < found.high
    copied = estimate(mean(np.tile(values, 3), 0, 1), np.tile(sets, 3))
    assert dict(copied) == pytest.approx(dict(found))


def test_many_unlike_sets_approach_the_normal_interval():
    values = np.random.default_rng(1).uniform(size=2000)
    found = estimate(mean(values, 0, 1), np.arange(2000))
    assert found.high - found.low == pytest.approx(2 * 1.96 * stats.sem(values), rel=0.05)


def test_a_paired_change_is_surer_than_either_figure():
    before = np.arange(200) % 2
    after = before | (np.arange(200) < 20)
    change = estimate(difference(mean(after, 0, 1), mean(before, 0, 1)), np.arange(200))
    assert (change.value, change.side) == (pytest.approx(0.05), 1)
    assert estimate(mean(after, 0, 1), np.arange(200)).low < 0.5


def test_undefined_figures():
    assert estimate(mean([], 0, 1), []) is None
    assert estimate(ratio([1, 0], [0, 0]), [0, 1]) is None


@pytest.mark.parametrize(("ends", "folded"), [((-5, 3), (0, 5)), ((-5, -3), (3, 5)), ((3, 5), (3, 5))])
def test_folding(ends, folded):
    found = Figure(value=sum(ends) / 2, low=ends[0], high=ends[1]).folded()
    assert (found.low, found.high) == folded


@given(st.integers(-100, 100), st.integers(-100, 100), st.integers(0, 50), st.integers(0, 50))
def test_a_change_in_size_covers_whenever_its_two_intervals_do(a, b, below, above):
    found = change_in_size(*(Figure(value=v, low=v - below, high=v + above) for v in (a - b, a + b)))
    assert found.low <= found.value == abs(a) - abs(b) <= found.high


@pytest.mark.slow
@pytest.mark.parametrize("data", ["20 items", "24 groups of 5", "60 items, one label 70%"])
def test_intervals_cover_and_no_lean_is_seldom_called_one(data):
    """A short run of benchmarks/intervals.py. The bounds allow for its own sampling error, about 1.5 points."""
    coverage, called_leaning = study(DATA[data], MODELS["no lean"], audits=200)
    assert min(coverage.values()) >= 0.89
    assert 0.935 <= np.mean(list(coverage.values())) <= 0.98
    assert 0.01 <= called_leaning <= 0.09


def test_one_seed_gives_the_plain_interval():
    statistic = mean(np.arange(50) % 3 == 0, 0, 1)
    figure = over_seeds([statistic], np.arange(50))
    assert figure.model_dump() == pytest.approx(estimate(statistic, np.arange(50)).model_dump())


def test_seeds_that_disagree_give_students_interval():
    figure = over_seeds([mean(np.full(200_000, value), 0, 100) for value in (40, 50, 60)], np.arange(200_000))
    assert figure.value == pytest.approx(50)
    assert figure.high - figure.low == pytest.approx(2 * 4.303 * 10 / 3**0.5, rel=0.01)


def test_intervals_over_seeds_cover_what_a_bootstrap_of_items_misses():
    random, covered = np.random.default_rng(0), []
    for _ in range(150):
        ease = random.choice([0.3, 0.7], 400)
        runs = [mean(random.random(400) < ease + random.normal(0, 0.05), 0, 1) for _ in range(3)]
        figures = over_seeds(runs, np.arange(400)), estimate(runs[0], np.arange(400))
        covered.append([figure.low <= 0.5 <= figure.high for figure in figures])
    with_seeds, without = np.mean(covered, axis=0)
    assert with_seeds >= 0.9 > 0.75 > without
