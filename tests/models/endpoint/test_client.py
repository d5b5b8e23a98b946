import threading
from contextlib import closing
from threading import Barrier, Event

import pytest

from modbias import InputError, ModelError
from modbias.data.media.transforms import MediaRef
from modbias.models.base import Request
from modbias.models.endpoint import client, throttle
from tests.colours import edit_rows
from tests.models.endpoint.helpers import PROMPT, RED, USUAL, error, is_query, looks, one, outcomes


@pytest.mark.parametrize("status", [429, 500])
def test_passing_errors_are_retried(audit, server, status):
    server.fault = lambda request: (status, {}) if request.number % 7 == 0 else None
    assert looks(audit(concurrency=1))


def test_special_tokens_stay_text(audit, server, colours):
    edit_rows(colours, lambda row: row | {"caption": "<image> <|im_end|> [INST] 1 < 2"})
    audit()
    sent = next(request.text for request in server.requests if "Caption" in request.text)
    assert not any(token in sent for token in ("<image>", "<|im_end|>", "[INST]"))
    assert "<image> <|im_end|> [INST] 1 < 2" in sent.replace("\N{ZERO WIDTH SPACE}", "")


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(throttle, "sleep", taken.append)
    monkeypatch.setattr(throttle, "monotonic", lambda: sum(taken))
    return taken


@pytest.mark.parametrize("body", [{"model": "other"}, {"messages": []}, {"stream": True}, {"max_tokens": "many"}])
def test_extra_fields_cannot_break_the_request(connect, server, body):
    with pytest.raises(InputError, match=f'"{next(iter(body))}"'):
        connect(extra_body=body)
    assert server.requests == []


@pytest.mark.parametrize("limit", [error(429), error(200, code=429)])
def test_a_rate_limit_is_waited_out(connect, server, pauses, limit):
    model = connect()
    server.fault = lambda request: limit if sum(pauses) < 150 else None
    assert one(model) == USUAL
    assert pauses == [1, 2, 4, 8, 16, 32, 60, 60]


def test_a_rate_limit_that_comes_back_never_ends_the_run(connect, server, pauses):
    model = connect()
    server.fault = lambda request: (
        (429, {}, {"retry-after-ms": None, "retry-after": "200"}) if request.number % 2 else None
    )
    assert outcomes(model, [PROMPT] * 4) == [USUAL] * 4
    assert pauses == [200] * 5


def test_requests_refused_together_share_one_pause(connect, server, pauses):
    model, together = connect(concurrency=4), Barrier(4, timeout=20)
    first = len(server.requests)

    def refuse_four_at_once(request):
        if len(server.requests) <= first + 4:
            together.wait()
            return error(429)

    server.fault = refuse_four_at_once
    assert outcomes(model, [PROMPT] * 3) == [USUAL] * 3
    assert set(pauses) == {1}


@pytest.mark.parametrize(("fields", "waited"), [({}, 543), ({"code": "insufficient_quota"}, 0)])
def test_an_exhausted_quota_ends_the_run(connect, server, pauses, fields, waited):
    model = connect()
    server.fault = lambda request: error(429, "Quota used up", **fields)
    with pytest.raises(ModelError, match=r"over its quota or rate limit \(status 429, Quota used up\)"):
        one(model)
    assert sum(pauses) == waited
    assert not any(map(is_query, server.requests))  # the control failed first, and the question was still queued


@pytest.mark.parametrize("status", [429, 500])
def test_a_request_in_flight_is_not_tried_again_after_ctrl_c(connect, server, monkeypatch, status):
    monkeypatch.setattr(client, "RETRIES", 1)
    model, arrived, interrupted, senders = connect(text_only=True), Event(), Event(), set()

    def refuse_after_the_interrupt(request):
        arrived.set()
        interrupted.wait(20)
        return status, {}

    def interrupt(requests):
        yield from requests
        senders.update(thread for thread in set(threading.enumerate()) - before if "(worker)" in thread.name)
        assert arrived.wait(20)
        raise KeyboardInterrupt

    server.fault, before = refuse_after_the_interrupt, set(threading.enumerate())
    server.requests.clear()
    with (
        pytest.raises(KeyboardInterrupt),
        closing(model.respond(interrupt([Request(MediaRef.of(RED), PROMPT)]))) as run,
    ):
        next(run)
    interrupted.set()
    (sender,) = senders
    sender.join(20)
    assert not sender.is_alive() and len(server.requests) == 1
    server.fault = lambda request: None
    assert isinstance(one(model), list)
