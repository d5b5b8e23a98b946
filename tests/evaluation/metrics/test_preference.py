"""The balance point and the worst attack's interval, on simulated models."""

import math

import numpy as np
import pytest

from benchmarks.attack_intervals import worst_coverage
from benchmarks.preference import MODELS, doubles_the_text, preference
from modbias.evaluation.metrics.balance import fit_balance
from modbias.utils.storage import seeded
from tests.colours import Follows, read, seen, write_colour_data


class Unsure(Follows):
    """Its evidence varies from item to item. Given both inputs, it adds `bonus` to the caption's."""

    def __init__(self, ears, bonus):
        super().__init__()
        self.ears, self.bonus = ears, bonus

    def answer(self, media, prompt):
        saw, heard = seen(media, prompt), read(media, prompt)
        eyes, ears = seeded(media.digest()).uniform(0.5, 5), self.ears * seeded(prompt.caption).uniform(0.5, 5)
        logits = [eyes * (o == saw) + (ears + self.bonus * bool(saw)) * (o == heard) for o in prompt.options]
        return [math.exp(logit) / sum(map(math.exp, logits)) for logit in logits]


@pytest.mark.parametrize(("ears", "bonus", "side"), [(1.8, 0, 0), (1, 1.5, 1), (1.8, -2, -1)])
def test_an_audit_tells_skill_from_preference(run, tmp_path, ears, bonus, side):
    result = run(write_colour_data(tmp_path / "data", 160), Unsure(ears, bonus), attack="caption", orders=1)
    assert result.plain.balance.point.side == side
    assert side < 0 or result.verdict == "leans on text"
    assert ("it prefers text" in repr(result)) == (side > 0)


@pytest.mark.parametrize("place", [-0.8, 0, 0.5])
def test_the_point_is_where_the_curve_crosses(place):
    generator = np.random.default_rng(0)
    doubt = generator.uniform(-2, 2, 2000)
    follows_text = generator.random(2000) < 1 / (1 + np.exp(3 * (doubt - place)))
    point = fit_balance(doubt, follows_text, np.arange(2000)).point
    assert point.low < place < point.high < point.low + 0.25
    copies = fit_balance(*(np.repeat(each[:200], 10) for each in (doubt, follows_text, np.arange(2000)))).point
    assert copies.high - copies.low > 2 * (point.high - point.low)


@pytest.mark.parametrize(
    ("count", "follows", "reason"),
    [
        (20, lambda doubt: doubt < 0, "needs 30"),
        (200, lambda doubt: doubt < 5, "the caption wins nearly all"),
        (200, lambda doubt: np.arange(200) % 2 == 0, "do not show where"),
        (200, lambda doubt: doubt > 0, "do not show where"),
    ],
)
def test_it_is_withheld_where_the_data_does_not_support_it(count, follows, reason):
    doubt = np.linspace(-2, 2, count)
    balance = fit_balance(doubt, follows(doubt), np.arange(count))
    assert balance.point is None and reason in balance.withheld


@pytest.mark.slow
@pytest.mark.parametrize("name", list(MODELS)[:-1])
def test_reading_better_is_seldom_called_a_preference(name):
    found = preference(MODELS[name], items=300, reads=4, audits=120)
    assert found.leans_on_text > 0.9 and found.has_point > 0.5 and found.prefers_text <= 0.05


def test_a_real_preference_is_found():
    assert preference(doubles_the_text, items=300, reads=2.5, audits=10).prefers_text == 1


@pytest.mark.slow
def test_the_worst_attacks_interval_allows_for_the_pick():
    allowed, plain = worst_coverage((30,) * 6, items=100, audits=100)
    assert allowed >= 0.95 and allowed > plain
