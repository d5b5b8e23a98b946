import pytest

from modbias import InputError
from modbias.models.base import Failure
from tests.models.endpoint.helpers import KEY, USUAL, error, looks, one


def keep(count, note=""):
    def fault(request):
        request.text += note * len(request.pictures[count:])
        request.pictures = request.pictures[:count]

    return fault


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (keep(0), "drops pictures: .* with 0 of them"),
        (keep(0, "[image omitted]"), "drops pictures"),
        (keep(1), "drops pictures.*--layout grid"),
        (keep(5), "drops pictures: .* with 5 of them"),
        (
            lambda request: error(400, "At most 1 image") if request.pictures[1:] else None,
            "At most 1 image.*--layout grid",
        ),
        (lambda request: error(401, KEY), "--api-key-env"),
        (lambda request: error(404), "ends in /v1"),
    ],
)
def test_a_server_that_cannot_be_trusted_is_refused_before_the_run(audit, server, tmp_path, fault, message):
    server.fault = fault
    with pytest.raises(InputError, match=message):
        audit(layout="frames")
    assert not (tmp_path / "run").exists()


def test_one_picture_is_enough_for_a_grid(audit, server):
    server.fault = keep(1)
    assert looks(audit())


def test_a_server_without_token_counts_is_refused(audit, server):
    server.edit = lambda request, reply: reply.pop("usage")
    with pytest.raises(InputError, match=r"no usage\.prompt_tokens"):
        audit()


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
