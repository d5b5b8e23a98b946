"""The window against made-up limits, on a clock that the test turns."""

import heapq
from contextlib import ExitStack
from itertools import count

import pytest

from modbias.models.endpoint import throttle
from modbias.models.endpoint.throttle import Throttle

LATENCY, MOST, SECONDS, TICK = 0.5, 64, 120, 0.005


class MustWait(Exception):
    pass


def must_wait(seconds):
    raise MustWait


@pytest.fixture
def simulate(monkeypatch):
    """Keep a throttle busy. Give the replies a second, and the share of the requests that were refused."""

    def simulate(admits, retry_after):
        now, flying, order, answered, refused = 0.0, [], count(), 0, 0
        monkeypatch.setattr(throttle, "monotonic", lambda: now)
        monkeypatch.setattr(throttle, "sleep", must_wait)
        limit = Throttle(MOST)
        while (now := now + TICK) < SECONDS:
            while flying and flying[0][0] <= now:
                _, _, started, is_admitted, turn = heapq.heappop(flying)
                with turn:
                    if is_admitted:
                        limit.accepted(started)
                    else:
                        assert limit.refused(started, retry_after)
                answered, refused = answered + is_admitted, refused + (not is_admitted)
            while len(flying) + 1 <= limit.window:
                turn = ExitStack()
                try:
                    started = turn.enter_context(limit.turn())
                except MustWait:
                    break
                is_admitted = admits(now, sum(each[3] for each in flying))
                heapq.heappush(
                    flying, (now + (LATENCY if is_admitted else TICK), next(order), started, is_admitted, turn)
                )
        for *_, turn in flying:
            turn.close()
        return answered / SECONDS, refused / (answered + refused)

    return simulate


def bucket(rate, size):
    tokens, filled = size, 0.0

    def admits(now, busy):
        nonlocal tokens, filled
        tokens, filled = min(size, tokens + (now - filled) * rate), now
        is_admitted = tokens >= 1
        tokens -= is_admitted
        return is_admitted

    return admits


LIMITS = {
    "20 a second": (lambda: bucket(20, 20), 20),
    "20 a second, with no bursts": (lambda: bucket(20, 3), 20),
    "100 a second": (lambda: bucket(100, 100), 100),
    "16 at once": (lambda: lambda now, busy: busy < 16, 16 / LATENCY),
    "none for a while": (lambda: lambda now, busy: not 10 < now < 12, MOST / LATENCY),
}


@pytest.mark.parametrize("retry_after", [None, 1])
@pytest.mark.parametrize("limit", LIMITS)
def test_most_of_a_limit_is_used_with_few_refusals(simulate, limit, retry_after):
    admits, allowed = LIMITS[limit]
    rate, refused = simulate(admits(), retry_after)
    assert rate > 0.7 * allowed and refused < 0.15


def test_without_refusals_nothing_waits(simulate):
    assert simulate(lambda now, busy: True, None) == (pytest.approx(MOST / LATENCY, rel=0.02), 0)
