"""The endpoint's scorer against servers' habits, one batch at a time."""

import math
from threading import Barrier

import pytest
from PIL import Image

from modbias import InputError, Media, ModelError
from modbias.data.media.transforms import MediaRef
from modbias.evaluation.config import AuditConfig
from modbias.models.base import Failure, FailureKind, Request, Response, Usage
from modbias.models.endpoint import client
from modbias.models.endpoint.credentials import Credentials
from modbias.models.endpoint.model import EndpointModel
from modbias.models.prompts import write_prompt
from tests.colours import COLOURS
from tests.responses import responses

RED = Media((Image.new("RGB", (16, 12), COLOURS["red"]),))
PROMPT = write_prompt("It is blue.", "Which?", ("blue", "red"))
USUAL = pytest.approx([0, math.exp(-0.5) + math.exp(-1.5)])


@pytest.fixture
def connect(server):
    def connect(**options):
        settings = AuditConfig.parse(**{"endpoint": server.url, "concurrency": 1} | options)
        return EndpointModel("mock", settings)

    return connect


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(client, "sleep", taken.append)
    monkeypatch.setattr(client, "monotonic", lambda: sum(taken))
    return taken


def outcomes(model, prompts):
    return [each.failure or each.probs or each.text for each in responses(model, RED, prompts)]


def one(model):
    return outcomes(model, [PROMPT])[0]


def is_query(request):
    return bool("Caption" in request.text and request.pictures)


def budgets(server):
    return [request.budget for request in server.requests if is_query(request)]


def error(status, message="no", **fields):
    return status, {"error": {"message": message, **fields}}, {"retry-after-ms": None if status == 429 else "1"}


def says(content, top=(), finish="stop", **fields):
    listed = [{"token": token, "logprob": logprob} for token, logprob in top]
    logprobs = {"content": [{"token": (content or " ")[0], "top_logprobs": listed}]}
    choice = {"message": {"content": content, **fields}, "logprobs": logprobs, "finish_reason": finish}
    return lambda request, reply: reply.update(choices=[choice])


def thinks(tokens):
    def edit(request, reply):
        is_cut = request.budget < tokens
        says("" if is_cut else "B", finish="length" if is_cut else "stop", reasoning="A, I wonder")(request, reply)

    return edit


def within_context(size):
    return lambda request: error(400, "Too many tokens") if request.budget + len(request.text) > size else None


@pytest.mark.parametrize(
    "content", ["B", "B.", "B. red", "B) red\n\nThe caption says blue. A is wrong.", "B\nQuestion: Next?\nAnswer: A"]
)
def test_entries_that_decode_alike_are_added_in_one_request(connect, server, content):
    server.edit = says(content, [("B", -0.4), ("A", -2), (" B", -3), ("B", -4), ("A", -9999), ("A", None)])
    assert one(connect()) == pytest.approx([math.exp(-2), math.exp(-0.4) + math.exp(-3) + math.exp(-4)])
    assert len(budgets(server)) == 1


@pytest.mark.parametrize(
    "top",
    [
        [("B", -9999), ("A", -9999)],
        [("B", -9999), ("A", -8)],
        [("B", 0), ("A", 0)],
        [("B", -1), ("A", -1), ("C", -1)],
        [("B", -5), ("A", -5)],
        [("A", -0.1), ("B", -3)],
        [("A", -0.1)],
        [("B", 14.0), ("A", 9.0)],
        [("B", math.nan), ("A", -3)],
    ],
)
def test_placeholder_logprobs_give_way_to_the_text(connect, server, top):
    server.edit = says("B", top)
    assert one(connect()) == "B"


def test_a_server_that_samples_may_draw_the_less_likely_letter(connect, server):
    server.edit = says("B", [("A", -0.4), ("B", -1.2)])
    assert one(connect(extra_body={"temperature": 1})) == pytest.approx([math.exp(-0.4), math.exp(-1.2)])


@pytest.mark.parametrize(
    "content",
    [
        "A red card",
        "A blue wall, I think. So the answer is A.",
        "A. blue: ruled out.\nB. red: fits.\nAnswer: B",
        "A. blue: fits.\nB. red: ruled out.\nAnswer: A",
        "A. blue\nFinal answer: red",
    ],
)
def test_a_first_token_that_is_not_the_answer_gives_no_probabilities(connect, server, content):
    server.edit = says(content, [("A", -0.1), ("B", -3)])
    assert one(connect()) == content
    assert len(budgets(server)) == 1


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_reasoning_is_read_only_where_it_is_all_of_a_finished_reply(connect, server, field):
    scorer = connect()
    server.edit = says("A", [("A", -0.1), ("B", -3)], **{field: "A red wall, or B?"})
    assert one(scorer) == "A"
    server.edit = says(None, **{field: "B"})
    assert one(scorer) == "B"
    server.edit = says(None, finish="length", **{field: "B"})
    assert "cut off" in str(one(scorer))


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
    assert [response.probs.index(max(response.probs)) for _, response in answered] == [0, 1, 2, 3]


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
    scorer = connect()
    server.edit = edit
    assert one(scorer) == pytest.approx(expected)
    assert budgets(server) == asked


@pytest.mark.parametrize(
    "head", ["A red card", "A ", "A hard one.\n", "B\nHmm, wait. ", "B\nOr A. ", "A. blue\nB. red\n", "<think>\nB\n"]
)
def test_a_cut_reply_that_has_not_settled_is_no_answer(connect, server, head):
    scorer = connect()
    server.edit = rambles(head)
    assert "cut off at 16,384" in str(one(scorer))


def test_the_budget_fits_a_small_context(connect, server):
    server.edit, server.fault = thinks(1500), within_context(3000)
    scorer = connect()
    assert outcomes(scorer, [PROMPT] * 2) == ["B"] * 2
    assert budgets(server) == [64, 512, 4096, 2048, 2048]
    server.edit = thinks(2500)
    assert "cut off at 2,048 tokens" in (reason := str(one(scorer))) and "context size" in reason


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
    scorer = connect()
    server.edit = edit
    assert isinstance(failure := one(scorer), Failure) and reason in str(failure)
    assert outcomes(scorer, [write_prompt(None, "What?", ())]) == [failure]


@pytest.mark.parametrize(
    "short",
    [
        (200, {"choices": []}),
        (200, {"choices": [{"finish_reason": "length"}]}),
        error(400, "Could not finish the message because max_tokens or model output limit was reached."),
        error(400, "max_tokens must be greater than the thinking budget"),
        error(200, "Empty response from the model"),
    ],
)
def test_a_server_with_nothing_to_say_in_few_tokens_is_alive(connect, server, short):
    server.fault = lambda request: short if request.budget < 1000 else None
    assert one(connect()) == USUAL


def test_a_server_that_never_says_anything_is_refused(connect, server):
    server.fault = lambda request: (200, {"choices": []})
    with pytest.raises(InputError, match="empty reply, even with 16,384 tokens"):
        connect()


LOGPROBS = {"logprobs": True, "top_logprobs": 20}


@pytest.mark.parametrize(
    ("refused", "kept"),
    [
        ({"logprobs": 400}, {"temperature": 0, "max_tokens": 64}),
        ({"logprobs": 403}, {"temperature": 0, "max_tokens": 64}),
        ({"max_tokens": 400}, {"temperature": 0, "max_completion_tokens": 64} | LOGPROBS),
        ({"temperature": 422}, {"max_tokens": 64} | LOGPROBS),
        ({"max_tokens": 400, "temperature": 400, "logprobs": 403}, {"max_completion_tokens": 64}),
    ],
)
def test_only_the_options_that_a_server_refuses_are_left_out(connect, server, refused, kept):
    server.fault = lambda request: next((error(refused[name]) for name in refused if name in request.body), None)
    assert not isinstance(one(connect()), Failure)
    assert sent(server) == kept


def sent(server):
    return {name: value for name, value in server.requests[-1].body.items() if name not in ("model", "messages")}


def test_a_shorter_top_list_is_asked_for(connect, server):
    server.fault = lambda request: error(400) if request.body["top_logprobs"] > 5 else None
    assert one(connect()) == USUAL


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda request: error(403), "--api-key-env"),
        (lambda request: error(400, "No max_tokens" if "max_tokens" in request.body else "No images"), "No images"),
    ],
)
def test_a_server_that_refuses_everything_is_quoted_on_the_cause(connect, server, fault, message):
    server.fault = fault
    with pytest.raises(InputError, match=message):
        connect()


def test_extra_fields_override_ours_and_null_removes_one(connect, server):
    one(connect(extra_body={"temperature": None, "logprobs": False, "max_tokens": 9, "effort": {"level": "low"}}))
    assert sent(server) == {"logprobs": False, "max_tokens": 9, "effort": {"level": "low"}}


@pytest.mark.parametrize("body", [{"model": "other"}, {"messages": []}, {"stream": True}, {"max_tokens": "many"}])
def test_extra_fields_cannot_break_the_request(connect, server, body):
    with pytest.raises(InputError, match=f'"{next(iter(body))}"'):
        connect(extra_body=body)
    assert server.requests == []


def test_the_fingerprint_follows_what_can_change_an_answer(connect, server):
    hidden = [{"endpoint": server.url.replace("/v1", f"/{name}/v1")} for name in ("one", "two")]
    changes = [{}, {"extra_body": {"effort": "low"}}, {"extra_body": {"effort": "high"}}, *hidden]
    assert len({connect(**options).fingerprint for options in changes}) == len(changes)


@pytest.mark.parametrize(("drops", "lost"), [(is_query, 2), (lambda request: request.number == 5, 1)])
def test_a_picture_dropped_during_the_run_is_not_taken_for_an_answer(connect, server, drops, lost):
    scorer = connect()
    server.fault = lambda request: request.pictures.clear() if drops(request) else None
    scores = outcomes(scorer, [PROMPT, write_prompt("It is blue.", "Which?", ("red", "blue"))])
    assert scores.count(Failure(FailureKind.REFUSED, "request failed: the server dropped a picture")) == lost


@pytest.mark.parametrize("limit", [error(429), error(200, code=429)])
def test_a_rate_limit_is_waited_out(connect, server, pauses, limit):
    scorer = connect()
    server.fault = lambda request: limit if sum(pauses) < 150 else None
    assert one(scorer) == USUAL
    assert pauses == [1, 2, 4, 8, 16, 32, 60, 60]


def test_a_rate_limit_that_comes_back_never_ends_the_run(connect, server, pauses):
    scorer = connect()
    server.fault = lambda request: (
        (429, {}, {"retry-after-ms": None, "retry-after": "200"}) if request.number % 2 else None
    )
    assert outcomes(scorer, [PROMPT] * 4) == [USUAL] * 4
    assert pauses == [200] * 5


def test_requests_refused_together_share_one_pause(connect, server, pauses):
    scorer, together = connect(concurrency=4), Barrier(4, timeout=20)
    first = len(server.requests)

    def refuse_four_at_once(request):
        if len(server.requests) <= first + 4:
            together.wait()
            return error(429)

    server.fault = refuse_four_at_once
    assert outcomes(scorer, [PROMPT] * 3) == [USUAL] * 3
    assert set(pauses) == {1}


@pytest.mark.parametrize(("fields", "waited"), [({}, 543), ({"code": "insufficient_quota"}, 0)])
def test_an_exhausted_quota_ends_the_run(connect, server, pauses, fields, waited):
    scorer = connect()
    server.fault = lambda request: error(429, "Quota used up", **fields)
    with pytest.raises(ModelError, match=r"over its quota or rate limit \(status 429, Quota used up\)"):
        one(scorer)
    assert sum(pauses) == waited


def test_a_servers_message_loses_its_secrets_and_nothing_else(server):
    credentials = Credentials(AuditConfig(endpoint=server.url.replace("/v1", "/ai/k3y%2Bs3cr3t/v1")))
    said = "Said \x1b[2J: no route /AI/… /v1 or k3y+s3…"
    assert credentials.scrub(said) == "Said [2J: no route [key] /v1 or [key]"
