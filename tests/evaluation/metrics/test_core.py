import pytest

from modbias.evaluation.metrics.core import Verdict, decide
from modbias.utils.stats import Figure


def figure(low, high):
    return Figure(value=(low + high) / 2, low=low, high=high)


@pytest.mark.parametrize(
    ("lean", "checks", "abilities", "verdict"),
    [
        ((1, 9), [], "reads", Verdict.TEXT),
        ((1, 9), [], "sees beats_blind", Verdict.UNCLEAR),
        ((-9, -1), [], "sees", Verdict.VISION),
        ((-9, -1), [], "reads beats_blind", Verdict.UNCLEAR),
        ((0, 9), [], "beats_blind", Verdict.NO_LEAN),
        ((-1, 9), [], "reads sees", Verdict.UNCLEAR),
        ((1, 9), [(1, 5)], "reads", Verdict.TEXT),
        ((1, 9), [(1, 5), (-1, 5)], "reads beats_blind", Verdict.UNCLEAR),
    ],
)
def test_verdict_rules(lean, checks, abilities, verdict):
    flags = {name: name in abilities for name in ("reads", "sees", "beats_blind")}
    assert decide(figure(*lean), [figure(*check) for check in checks], **flags) is verdict
