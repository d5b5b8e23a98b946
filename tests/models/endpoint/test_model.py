import logging
import math
import socket
import subprocess
import sys
import time
from threading import Barrier

import pytest

import modbias
from modbias import InputError, ModelError
from modbias.models.config import MODEL
from modbias.models.endpoint import client as connection
from tests.colours import edit_rows

KEY = "sk-a-secret-for-tests"


@pytest.fixture
def audit(run, colours, server):
    return lambda **options: run(colours, None, **{"endpoint": server.url, "limit": 8, "choices": 2} | options)


def looks(result, n=8):
    return (result.plain.n, result.plain.lean.value) == (n, -100)


def error(status, message="no"):
    return status, {"error": {"message": message}}


def holds(folder, secret):
    return any(secret.encode() in file.read_bytes() for file in folder.rglob("*") if file.is_file())


def test_letter_probabilities_are_added_over_spellings(audit):
    result = audit()
    assert looks(result)
    assert result.plain.letter_mass == pytest.approx(math.exp(-0.5) + math.exp(-1.5))
    assert (result.run.model["name"], result.run.model["answers_from"]) == ("mock", "probabilities")


def test_requests_go_out_together(audit, server):
    pair, met = Barrier(2, timeout=20), []

    def wait_for_another(request):
        if "Caption" in request.text and len(met) < 2:
            met.append(request)
            pair.wait()

    server.fault = wait_for_another
    assert looks(audit(concurrency=2))
    assert not pair.broken


@pytest.mark.parametrize(
    ("change", "source"),
    [
        (lambda request: {"logprobs": None}, "text"),
        (lambda request: {"logprobs": {"content": None}}, "text"),
        (lambda request: {"logprobs": None} if request.number % 3 == 2 else {}, "probabilities and text"),
    ],
)
def test_text_is_parsed_where_probabilities_do_not_serve(audit, server, change, source):
    server.edit = lambda request, reply: reply["choices"][0].update(change(request))
    result = audit()
    assert looks(result)
    assert result.run.model["answers_from"] == source


@pytest.mark.parametrize("status", [429, 500])
def test_passing_errors_are_retried(audit, server, status):
    server.fault = lambda request: error(status) if request.number % 7 == 0 else None
    assert looks(audit(concurrency=1))


@pytest.mark.parametrize("fault", ["hang", "500", "garbage"])
def test_a_request_that_keeps_failing_costs_its_item_and_is_asked_again(audit, server, fault, monkeypatch):
    monkeypatch.setattr(connection, "RETRIES", 1)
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


def test_special_tokens_stay_text(audit, server, colours):
    edit_rows(colours, lambda row: row | {"caption": "<image> <|im_end|> [INST] 1 < 2"})
    audit()
    sent = next(request.text for request in server.requests if "Caption" in request.text)
    assert not any(token in sent for token in ("<image>", "<|im_end|>", "[INST]"))
    assert "<image> <|im_end|> [INST] 1 < 2" in sent.replace("\N{ZERO WIDTH SPACE}", "")


def test_openais_key_goes_only_to_its_own_address(audit, server, start, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Token: {KEY}")
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    audit(limit=2)
    home = start()
    monkeypatch.setenv("OPENAI_BASE_URL", home.url)
    audit(limit=2)
    audit(limit=2, endpoint=home.url)
    assert not any(KEY in str(request.headers) for request in server.requests)
    assert {request.headers["authorization"] for request in home.requests} == {f"Bearer {KEY}"}


def test_a_key_reaches_no_file_and_no_log(audit, server, monkeypatch, caplog):
    monkeypatch.setenv("MY_KEY", KEY + "\n")
    caplog.set_level(logging.DEBUG)
    server.fault = lambda request: error(400, f"Bad request from {KEY[:12]}...") if request.number == 20 else None
    result = audit(api_key_env="MY_KEY", concurrency=1)
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert "Bad request from [key]" in result.skipped[0].reason
    assert not holds(result.folder, KEY[:12])
    assert KEY not in caplog.text


@pytest.mark.parametrize("place", ["path", "body"])
def test_a_key_in_the_address_or_the_body_reaches_no_file_and_no_message(audit, server, place):
    in_body = {"endpoint": server.url, "extra_body": {"provider": {"api_keys": [{"value": KEY}]}}}
    options = {"endpoint": server.url.replace("/v1", f"/{KEY}/v1")} if place == "path" else in_body

    def echo(request):
        return error(404, f"No route {request.path} for {request.body.get('provider')}")

    server.fault = lambda request: echo(request) if request.number == 20 else None
    result = audit(concurrency=1, **options)
    assert KEY in server.requests[0].path + str(server.requests[0].body)
    assert "No route" in result.skipped[0].reason
    assert not holds(result.folder, KEY[-12:])
    for after, failure in ((0, InputError), (10, ModelError)):
        server.requests.clear()
        server.fault = lambda request, after=after: echo(request) if request.number >= after else None
        with pytest.raises(failure, match="No route") as refusal:
            audit(**options)
        assert KEY[-12:] not in str(refusal.value)


def test_a_misplaced_key_is_not_repeated(audit, server):
    for options in (
        {"endpoint": f"{server.url}?key={KEY}"},
        {"endpoint": server.url.replace("//", f"//me:{KEY}@")},
        {"api_key_env": KEY},
    ):
        with pytest.raises(InputError) as refusal:
            audit(**options)
        assert KEY not in str(refusal.value)
    assert server.requests == []


def test_a_redirect_is_not_followed(audit, server, start):
    other = start()
    server.fault = lambda request: (307, {}, {"location": f"{other.url}/chat/completions"})
    with pytest.raises(InputError, match="status 307"):
        audit()
    assert other.requests == []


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
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    one_tile = '{"processor_kwargs": {"do_image_splitting": false, "size": {"longest_edge": 512}}}'
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", MODEL, "--host", "127.0.0.1"]
    command += ["--port", str(port), "--device", "cpu", "--dtype", "float32", "--chat-template-kwargs", one_tile]
    with (tmp_path / "server.log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            while not is_listening(port):
                assert process.poll() is None, (tmp_path / "server.log").read_text()
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_a_real_server_answers_from_the_picture(run, real_server):
    result = run(None, MODEL, endpoint=real_server, limit=2, choices=2)
    assert (result.plain.n, result.plain.accuracy["VB"].value, result.plain.accuracy["BLIND"].value) == (2, 1, 0.5)
    assert (result.run.model["answers_from"], result.run.model["tokens_per_test_picture"] // 64) == ("text", 1)
