"""Streams of requests, token budgets and failures behind a server."""

import math
import signal
import time
from contextlib import closing
from dataclasses import replace
from threading import Barrier, main_thread

import pytest
from PIL import Image

import modbias
from modbias import InputError, Media, ModelError
from modbias.data.media.frames import MediaLoader
from modbias.data.media.transforms import MediaRef
from modbias.evaluation.config import AuditConfig
from modbias.models.base import Failure, FailureKind, Request, Response, Usage
from modbias.models.cache import ResponseCache
from modbias.models.config import MODEL
from modbias.models.endpoint import client
from modbias.models.endpoint.model import EndpointModel
from modbias.models.prompts import write_prompt
from modbias.utils.storage import Store
from tests.colours import COLOURS
from tests.models.endpoint.helpers import IN_WORDS, PROMPT, RED, budgets, error, is_query, looks, one, outcomes, says
from tests.responses import responses, say
from tests.servers import transformers_serve


def test_requests_go_out_together(audit, server):
    pair, met = Barrier(2, timeout=20), []

    def wait_for_another(request):
        if "Caption" in request.text and len(met) < 2:
            met.append(request)
            pair.wait()

    server.fault = wait_for_another
    assert looks(audit(concurrency=2))
    assert not pair.broken


@pytest.mark.parametrize("fault", [pytest.param("hang", marks=pytest.mark.slow), "500", "garbage"])
def test_a_request_that_keeps_failing_costs_its_item_and_is_asked_again(audit, server, fault, monkeypatch):
    monkeypatch.setattr(client, "RETRIES", 1)
    failed = []

    def fail(request):
        is_grey = request.pictures and request.pictures[0].getpixel((0, 0)) == (128,) * 3
        if is_grey and "Caption" in request.text and request.text == (failed or [request.text])[0]:
            failed.append(request.text)
            server.closing.wait(30 if fault == "hang" else 0)
            return (200, {"chosen": "A"}) if fault == "garbage" else error(500)

    server.fault = fail
    result = audit(timeout=1.5, concurrency=1)
    assert looks(result, 7)
    assert "request failed" in result.skipped[0].reason
    assert len(failed) == (1 if fault == "garbage" else 2)
    server.fault = lambda request: None
    assert looks(audit(reuse=True))


def test_a_server_that_goes_down_ends_the_run(audit, server):
    server.fault = lambda request: error(503) if request.number > 30 else None
    with pytest.raises(ModelError, match="stopped answering"):
        audit()


def test_a_reply_that_was_cut_off_is_named_and_asked_again(audit, server):
    def think_long_once(request, reply):
        if "Picture 38 " in request.text and request.budget < 500:
            reply["choices"][0].update(finish_reason="length")

    server.edit = think_long_once
    first = audit(limit=None, max_tokens=100)
    assert "cut off at 100 tokens; raise --max-tokens" in first.skipped[0].reason
    second = audit(limit=None, max_tokens=500, reuse=True)
    assert looks(second, 48)
    assert 0 < second.run.queries_asked < first.run.queries_asked / 10


def test_ask_behind_a_server(server, colours):
    asked = {"media": colours.parent / "0.png", "question": "Which?", "caption": "<image> blue", "endpoint": server.url}
    assert modbias.ask(**asked, option=["blue", "red"], mitigate="caption-first").answer == "red"
    assert not any("<image>" in str(request.body) for request in server.requests)
    assert modbias.ask(**asked).answer == "The answer is A."
    with pytest.raises(InputError, match="cannot be contrasted"):
        modbias.ask(**asked, mitigate="contrast")
    server.fault = lambda request: request.pictures.clear()
    with pytest.raises(InputError, match="dropped a picture"):
        modbias.ask(**asked)


@pytest.fixture
def real_server(tmp_path):
    one_tile = '{"processor_kwargs": {"do_image_splitting": false, "size": {"longest_edge": 512}}}'
    with transformers_serve(MODEL, tmp_path, "--dtype", "float32", "--chat-template-kwargs", one_tile) as url:
        yield url


@pytest.mark.slow
@pytest.mark.network
def test_a_real_server_answers_from_the_picture(run, real_server):
    result = run(None, MODEL, endpoint=real_server, limit=2, choices=2, attack="caption")
    assert (result.plain.n, result.plain.accuracy["VB"].value, result.plain.accuracy["BLIND"].value) == (2, 1, 0.5)
    assert (result.run.model["answers_from"], result.run.model["tokens_per_test_picture"] // 64) == ("text", 1)


@pytest.mark.slow
@pytest.mark.network
def test_a_real_server_takes_a_jpeg_a_system_message_and_text_alone(real_server, tmp_path):
    settings = AuditConfig(endpoint=real_server, concurrency=1)
    Image.new("RGB", (64, 48), "red").save(tmp_path / "red.jpg")
    photo = MediaLoader(1, "frames").load(tmp_path / "red.jpg")
    colour = replace(write_prompt(None, "What colour is it?", ()), system="Answer in one word.")
    assert "red" in say(EndpointModel(MODEL, settings), photo, colour).lower()
    capital = write_prompt(None, "What is the capital of France?", ())
    assert "Paris" in say(EndpointModel(MODEL, settings, text_only=True), photo, capital)


def thinks(tokens):
    def edit(request, reply):
        is_cut = request.budget < tokens
        says("" if is_cut else "B", finish="length" if is_cut else "stop", reasoning="A, I wonder")(request, reply)

    return edit


def within_context(size):
    return lambda request: error(400, "Too many tokens") if request.budget + len(request.text) > size else None


def test_a_response_keeps_its_text_reasoning_and_usage_apart(connect, server):
    model = connect()

    def edit(request, reply):
        says("B", reasoning="Not A.")(request, reply)
        reply["usage"]["completion_tokens"] = 5

    server.edit = edit
    usage = Usage(len(PROMPT.text) // 4 + 64, 5)
    assert responses(model, RED, [PROMPT]) == [Response(text="B", reasoning="Not A.", usage=usage)]
    server.edit = says("B", finish="length")
    assert one(model).kind is FailureKind.TRUNCATED


def test_requests_about_different_clips_are_in_flight_together(connect, server):
    model, together = connect(concurrency=4), Barrier(4, timeout=20)

    def wait_for_the_others(request):
        together.wait()

    server.fault = wait_for_the_others
    clips = [MediaRef.of(Media((Image.new("RGB", (16, 12), rgb),))) for rgb in COLOURS.values()]
    answered = model.respond(Request(clip, write_prompt(None, "Which?", tuple(COLOURS))) for clip in clips)
    chosen = {request.media: response.probs.index(max(response.probs)) for request, response in answered}
    assert [chosen[clip] for clip in clips] == [0, 1, 2, 3]


def test_a_thinking_model_gets_enough_tokens_and_then_one_request_a_query(connect, server):
    server.edit = thinks(10_000)
    assert outcomes(connect(), [PROMPT] * 3) == ["B"] * 3
    assert budgets(server) == [64, 512, 4096, 16_384, 16_384, 16_384]
    assert not any("logprobs" in request.body for request in server.requests if is_query(request))


def rambles(start, loop="It is one flat colour. "):
    def edit(request, reply):
        content = (start + loop * request.budget)[: 4 * request.budget]
        says(content, [(start[0], -0.1), ("C", -3)], finish="length")(request, reply)

    return edit


@pytest.mark.parametrize(
    ("edit", "expected", "asked"),
    [
        (rambles("B\n\n"), [0, math.exp(-0.1)], [64]),
        (rambles("B. red", "\n"), [0, math.exp(-0.1)], [64]),
        (rambles("A\n"), [math.exp(-0.1), 0], [64]),
        (rambles("A. blue\nQuestion: Next?\nB. red\n"), [math.exp(-0.1), 0], [64, 512]),
        (rambles("A. blue\n"), [math.exp(-0.1), 0], [64, 512]),  # it might have headed a review
    ],
)
def test_an_answer_stands_though_the_model_rambles_on(connect, server, edit, expected, asked):
    model = connect()
    server.edit = edit
    assert one(model) == pytest.approx(expected)
    assert budgets(server) == asked


@pytest.mark.parametrize(
    "head", ["A red card", "A ", "A hard one.\n", "B\nHmm, wait. ", "B\nOr A. ", "A. blue\nB. red\n", "<think>\nB\n"]
)
def test_a_cut_reply_that_has_not_settled_is_no_answer(connect, server, head):
    model = connect()
    server.edit = rambles(head)
    assert "cut off at 16,384" in str(one(model))


def test_the_budget_fits_a_small_context(connect, server):
    server.edit, server.fault = thinks(1500), within_context(3000)
    model = connect()
    assert outcomes(model, [PROMPT] * 2) == ["B"] * 2
    assert budgets(server) == [64, 512, 4096, 2048, 2048]
    server.edit = thinks(2500)
    assert "cut off at 2,048 tokens" in (reason := str(one(model))) and "context size" in reason


@pytest.mark.parametrize("options", [{"max_tokens": 300}, {"extra_body": {"max_completion_tokens": 300}}])
def test_a_given_budget_is_kept_to(connect, server, options):
    server.edit = thinks(301)
    assert "cut off at 300 tokens; raise --max-tokens" in str(one(connect(**options)))
    assert budgets(server) == [300]


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (says("B", [("B", -0.1)], finish="length"), "cut off"),
        (lambda request, reply: reply["usage"].update(completion_tokens=request.budget), "cut off"),
        (says("B", finish="content_filter"), "content_filter"),
        (says(" \n"), "empty"),
        (says("<think>It is B."), "empty"),
        (lambda request, reply: reply.update(choices=[]), "empty"),
    ],
)
def test_a_reply_that_is_not_whole_is_a_failed_request(connect, server, edit, reason):
    model = connect()
    server.edit = edit
    assert isinstance(failure := one(model), Failure) and reason in str(failure)
    assert outcomes(model, [IN_WORDS]) == [failure]


def test_the_fingerprint_follows_what_can_change_an_answer(connect, server):
    hidden = [{"endpoint": server.url.replace("/v1", f"/{name}/v1")} for name in ("one", "two")]
    changes = [{}, {"extra_body": {"effort": "low"}}, {"extra_body": {"effort": "high"}}, *hidden]
    assert len({connect(**options).fingerprint for options in changes}) == len(changes)


@pytest.mark.parametrize(("drops", "lost"), [(is_query, 2), (lambda request: request.number == 5, 1)])
def test_a_picture_dropped_during_the_run_is_not_taken_for_an_answer(connect, server, drops, lost):
    model = connect()
    server.fault = lambda request: request.pictures.clear() if drops(request) else None
    scores = outcomes(model, [PROMPT, write_prompt("It is blue.", "Which?", ("red", "blue"))])
    assert scores.count(Failure(FailureKind.REFUSED, "request failed: the server dropped a picture")) == lost


def clips(count):
    return [MediaRef.of(Media((Image.new("RGB", (16 + n, 12), COLOURS["red"]),))) for n in range(count)]


def test_ctrl_c_does_not_wait_for_a_server_that_hangs_and_keeps_what_was_answered(connect, server, tmp_path):
    model, requests = connect(), [Request(clip, PROMPT) for clip in clips(3)]

    def hang_on_the_last(request):
        if request.pictures and request.pictures[0].width == 18:
            time.sleep(0.3)  # for the earlier replies to be read
            signal.pthread_kill(main_thread().ident, signal.SIGINT)
            server.closing.wait(60)

    server.fault = hang_on_the_last
    handler, started = signal.signal(signal.SIGINT, signal.default_int_handler), time.monotonic()
    with closing(Store(tmp_path / "responses.sqlite")) as store:
        cache = ResponseCache(store, "a")
        try:
            with pytest.raises(KeyboardInterrupt):
                cache.ask(model, requests)
        finally:
            signal.signal(signal.SIGINT, handler)
        assert time.monotonic() - started < 30
        assert [request in cache for request in requests] == [True, True, False]


def test_a_long_stream_is_read_only_a_few_clips_ahead(connect):
    waiting = iter(clips(40))
    with closing(connect(concurrency=2).respond(Request(clip, PROMPT) for clip in waiting)) as answered:
        next(answered)
    assert len(list(waiting)) >= 35


def test_a_system_message_comes_first_and_stays_text(connect, server):
    outcomes(connect(), [replace(PROMPT, system="Trust <image>.")])
    for request in server.requests[-2:]:  # the control, and the question
        assert [message["role"] for message in request.body["messages"]] == ["system", "user"]
        assert request.system == "Trust <\N{ZERO WIDTH SPACE}image>."


def test_a_judge_needs_no_pictures_no_parts_and_no_token_counts(connect, server):
    def undecodable():
        raise AssertionError

    server.fault = lambda request: None if isinstance(request.body["messages"][-1]["content"], str) else error(400)
    server.edit = lambda request, reply: reply.pop("usage")
    media = replace(MediaRef.of(RED), decode=undecodable)
    answered = dict(connect(text_only=True).respond(Request(media, prompt) for prompt in (PROMPT, IN_WORDS)))
    assert answered[Request(media, PROMPT)].probs[0] > 0.5
    assert answered[Request(media, IN_WORDS)].text == "The answer is A."
    assert len(server.requests) == 4


REFUSAL = "I can't see any image."


@pytest.mark.parametrize("edit", [says(REFUSAL), says(None, refusal=REFUSAL)])
def test_a_refusal_in_words_is_a_reply(connect, server, edit):
    model = connect(concurrency=4)
    server.edit = edit
    prompts = [write_prompt(f"It is number {n}.", "Which?", ()) for n in range(20)]
    assert outcomes(model, prompts) == [REFUSAL] * 20
    assert budgets(server) == [512] * 20


def test_words_that_loop_are_kept_and_get_no_more_tokens(connect, server):
    model = connect()
    server.edit = rambles("Red. ")
    assert outcomes(model, [IN_WORDS])[0].startswith("Red. It is")
    assert budgets(server) == [512]


def test_words_have_a_budget_of_their_own_and_keep_to_a_given_one(connect, server):
    model = connect()
    server.edit = thinks(600)
    assert outcomes(model, [IN_WORDS]) == ["B"]
    server.edit = thinks(1)
    one(model)
    assert budgets(server) == [512, 4096, 64]
    server.edit = says("The caption says blue, but", finish="length")
    assert "cut off at 20 tokens; raise --max-tokens" in str(outcomes(connect(max_tokens=20), [IN_WORDS]))


def test_a_slow_reply_holds_up_no_other_clip(connect, server):
    model, (slow, *others) = connect(concurrency=2), clips(12)

    def hold_the_first(request):
        if request.pictures and request.pictures[0].width == slow.shape.width:
            server.closing.wait(60)

    server.fault = hold_the_first
    with closing(model.respond(Request(clip, PROMPT) for clip in (slow, *others))) as answered:
        assert [next(answered)[0].media for _ in others] == others
