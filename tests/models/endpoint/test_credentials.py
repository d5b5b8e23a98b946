import logging

import pytest

from modbias import InputError, ModelError
from modbias.evaluation.config import AuditConfig
from modbias.models.endpoint.credentials import Credentials
from tests.models.endpoint.helpers import KEY, error, one, says


def holds(folder, secret):
    return any(secret.encode() in file.read_bytes() for file in folder.rglob("*") if file.is_file())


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


def test_a_servers_message_loses_its_secrets_and_nothing_else(server):
    credentials = Credentials(AuditConfig(endpoint=server.url.replace("/v1", "/ai/k3y%2Bs3cr3t/v1")))
    said = "Said \x1b[2J: no route /AI/… /v1 or k3y+s3…"
    assert credentials.scrub(said) == "Said [2J: no route [key] /v1 or [key]"


def test_a_key_that_a_reply_quotes_reaches_no_file(audit, server, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    server.edit = says(f"The key {KEY} has no credit.", reasoning=f"It sent {KEY}.")
    result = audit(api_key_env="MY_KEY", limit=2)
    assert not holds(result.folder, KEY)
    assert "The key [key] has no credit" in result.skipped[0].reason


def test_a_short_secret_changes_no_answer(connect, server):
    server.edit = says("red")
    assert one(connect(endpoint=server.url.replace("/v1", "/red/v1"))) == "red"
