"""`--precision`: an audit stops once more items would not change what it says."""

from collections import Counter
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import modbias
from benchmarks.attack_intervals import stopping
from modbias import InputError
from modbias.evaluation.stopping import stages
from tests.colours import Follows, guess, read, seen, sometimes, write_colour_data
from tests.evaluation.scorers import known


@pytest.fixture
def many(tmp_path):
    return write_colour_data(tmp_path / "many", 300)


@given(st.lists(st.integers(0, 80), min_size=1, max_size=300), st.integers(0, 9))
def test_stages_hold_every_item_once_and_split_no_set(sets, seed):
    trials = [SimpleNamespace(id=number, linked_set=each) for number, each in enumerate(sets)]
    found = list(stages(trials, seed))
    assert sorted(trial.id for stage in found for trial in stage) == list(range(len(sets)))
    assert set(Counter(each for stage in found for each in {trial.linked_set for trial in stage}).values()) == {1}


def test_it_stops_once_the_harms_are_known_and_a_longer_run_goes_on(run, many, tmp_path):
    senses = sometimes(0.4, read), seen
    early = run(many, scorer := known(*senses), precision=12, out=tmp_path / "early")
    assert (early.run.settled_by, early.run.data.items + early.run.data.unasked) == ("precision", 300)
    assert len({media.digest() for media, _ in scorer.calls}) <= early.plain.n + 2 < 200  # with grey and the pilot
    assert all(
        each.harm.high - each.harm.low <= 24 for each in [early.plain.worst_attack, early.plain.attacks["claim"]]
    )
    assert f"stopped after {early.plain.n} of 300 items" in repr(early)
    whole = run(many, known(*senses))
    assert set(early.predictions()) < set(whole.predictions())
    with pytest.raises(InputError, match="without --precision"):
        modbias.compare(early, whole, out=tmp_path / "comparison")
    rest = run(many, known(*senses), precision=0, out=early.folder)
    assert (rest.run.settled_by, list(rest.predictions())) == (None, list(whole.predictions()))
    assert rest.plain.harm.low < whole.plain.harm.low < whole.plain.harm.high < rest.plain.harm.high
    assert rest.run.queries_asked == whole.run.queries_asked - early.run.queries_asked


@pytest.mark.parametrize(("senses", "passed"), [((read, seen), False), ((seen, read), True)])
@pytest.mark.parametrize("limit", ["max_harm", "max_text_lean"])
def test_a_clear_gate_is_decided_early(run, many, senses, passed, limit):
    result = run(many, Follows(*senses), precision=0, **{limit: 20})
    assert (result.run.settled_by, result.gate.passed) == ("gate", passed) and result.plain.n <= 100


def test_a_model_that_does_not_see_is_never_let_off_early(run, many):
    result = run(
        many,
        Follows(lambda media, prompt: guess(media, SimpleNamespace(caption="", options=prompt.options))),
        precision=0,
        max_harm=30,
        limit=120,
    )
    assert (result.run.settled_by, result.gate.passed) == (None, False)


@pytest.mark.slow
def test_a_clear_failure_takes_a_third_of_the_items():
    found = stopping(30, {"precision": 0, "max_harm": 10}, audits=20)
    assert found.asked <= 1 / 3 and found.within_limit == 0
