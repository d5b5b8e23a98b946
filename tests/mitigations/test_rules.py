"""The average and the barycentre of the single-modality answers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.spatial.distance import cdist

import modbias
from modbias import InputError
from modbias.mitigations.rules import MitigationContext, OptionScores, Passes, average, barycentre, transport_barycentre
from modbias.utils import environment
from tests.colours import Weighs

OPTIONS = ("cold", "warm", "hot")
IN_A_ROW = np.array([[0.0], [1.0], [2.0]])


def judged(*probs):
    return OptionScores(OPTIONS, [dict(zip(OPTIONS, probs, strict=True))])


def transport(one, other, cost):
    size = len(one)
    margins = np.vstack([np.kron(np.eye(size), np.ones(size)), np.kron(np.ones(size), np.eye(size))])
    return linprog(cost.flatten(), A_eq=margins[1:], b_eq=[*one, *other][1:]).fun


def test_an_option_between_the_two_answers_wins_only_the_barycentre():
    passes, context = (
        Passes(judged(1, 0, 0), judged(0.9, 0.1, 0), judged(0, 0, 1)),
        MitigationContext(0, lambda options: IN_A_ROW),
    )
    assert average(passes, context).probs == pytest.approx((0.45, 0.05, 0.5))
    assert barycentre(passes, context).answer == "warm"


@given(st.integers(0, 1000))
def test_the_barycentre_is_nearly_the_exact_one(seed):
    random = np.random.default_rng(seed)
    places, (one, other) = random.normal(size=(4, 2)), random.dirichlet(np.ones(4), 2)
    cost = (squares := cdist(places, places, "sqeuclidean")) / squares.max()
    # The best stop on the way between each two options gives the cost of the exact barycentre.
    least = transport(one, other, (cost[:, :, None] + cost[None]).min(axis=1))
    found = transport_barycentre(one, other, places, blur=0.005)
    assert least - 1e-6 <= transport(one, found, cost) + transport(other, found, cost) <= least + 0.02


@pytest.mark.parametrize("rule", [average, barycentre])
def test_one_modality_is_left_as_it_is_and_a_failure_stays_one(rule):
    sure, failed, context = (
        judged(0.7, 0.2, 0.1),
        OptionScores(OPTIONS, error="lost"),
        MitigationContext(0, lambda options: np.eye(3)),
    )
    assert rule(Passes(sure, judged(0, 1, 0), judged(0, 1, 0), has_halves=False), context) == sure
    assert rule(Passes(sure, failed, sure), context).error == rule(Passes(sure, sure, failed), context).error == "lost"
    assert rule(Passes(failed, judged(0, 0, 1), judged(0, 1, 0)), context).answer == "warm"  # a tie, from votes


@pytest.mark.network
def test_in_an_audit_the_surer_modality_wins_and_nothing_more_is_asked(run, colours):
    plain, joined = Weighs(3, 2), Weighs(3, 2)
    run(colours, plain, attack="caption")
    result = run(colours, joined, attack="caption", mitigate=["average", "barycentre"])
    assert sorted(joined.queries) == sorted(plain.queries)
    assert [result.variants[name].lean.value for name in ("average", "barycentre")] == [-100, -100]


@pytest.mark.network
def test_ask_needs_options(colours):
    asked = {"caption": "It is blue.", "model": Weighs(1, 3), "mitigate": "barycentre"}
    assert modbias.ask(colours.with_name("0.png"), "Which?", option=["red", "blue"], **asked).answer == "blue"
    with pytest.raises(InputError, match="Add --option"):
        modbias.ask(colours.with_name("0.png"), "Which?", **asked)


@pytest.mark.network
def test_without_pot_all_says_what_it_leaves_out(run, colours, monkeypatch, capsys):
    earlier = run(colours, Weighs(1, 1), mitigate="all", limit=4)
    monkeypatch.setattr(environment, "find_spec", lambda module: None)
    assert "barycentre" in modbias.AuditResult.open(earlier.folder).variants
    with pytest.raises(InputError, match=r"pip install 'modbias\[ot\]'"):
        run(colours, Weighs(1, 1), mitigate="barycentre")
    variants = run(colours, Weighs(1, 1), mitigate="all", limit=4).variants
    assert "average" in variants and "barycentre" not in variants and "modbias[ot]" in capsys.readouterr().err
