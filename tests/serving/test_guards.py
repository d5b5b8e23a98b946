"""Who is let in, and which requests are too large. Every address here is that of a server that the test starts."""

import json
import struct
import sys
import zlib
from http.client import HTTPConnection
from urllib.parse import urlsplit

import openai
import pytest
from PIL import Image

import modbias
from modbias.serving import limits
from modbias.serving.access import Access
from tests.serving.helpers import Gullible, conflict, file_of, part, picture, text, user

KEY = "a-key-for-this-test"
BODY = json.dumps({"messages": conflict()})
JSON = {"content-type": "application/json"}


def post(client, body=BODY, headers=JSON, method="POST", path="/v1/chat/completions"):
    connection = HTTPConnection(urlsplit(client.url).netloc, timeout=30)
    try:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        return response.status, json.load(response).get("error", {}).get("message")
    finally:
        connection.close()


def test_it_binds_to_loopback_and_elsewhere_only_with_a_key(shared, monkeypatch):
    assert urlsplit(shared.url).hostname == "127.0.0.1"
    with pytest.raises(modbias.InputError, match="MODBIAS_API_KEY"):
        modbias.serve(model=Gullible(), host="0.0.0.0", port=0)
    monkeypatch.setenv("MODBIAS_API_KEY", KEY)
    with Access().bind("0.0.0.0", 0) as bound:  # it never listens
        assert bound.getsockname()[0] == "0.0.0.0"


def test_a_port_in_use_is_named_before_the_model_is_loaded(shared):
    with pytest.raises(modbias.InputError, match="Change --port"):
        modbias.serve(model="no/such-model", port=urlsplit(shared.url).port)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "fastapi", None)
    with pytest.raises(modbias.InputError, match=r"modbias\[serve\]"):
        modbias.serve(model=Gullible(), port=0)


def test_a_key_guards_every_route_and_is_never_logged(serve, monkeypatch, caplog, capfd):
    monkeypatch.setenv("MODBIAS_API_KEY", KEY)
    caplog.set_level("INFO", "uvicorn")
    client = serve()
    for ask in (client.models.list, lambda: client.models.retrieve("modbias"), lambda: client.ask(conflict())):
        with pytest.raises(openai.AuthenticationError):
            ask()
    given = [f"Bearer {KEY}", f"bearer {KEY}", KEY, f"Bearer {KEY}x", "Bearer é", "Bearer "]
    statuses = [post(client, headers=JSON | {"authorization": each, "host": "a.test"})[0] for each in given]
    assert statuses == [200, 200, 401, 401, 401, 401]
    assert post(client, path=f"/v1/chat/completions?key={KEY}")[0] == 401
    assert KEY not in caplog.text + "".join(capfd.readouterr())


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (JSON | {"host": "localhost:1"}, 200),
        (JSON | {"host": "[::1]"}, 200),
        (JSON | {"host": "page.test:8100"}, 403),
        (JSON | {"host": "127.0.0.1.page.test"}, 403),
        (JSON | {"origin": "http://page.test"}, 403),
        ({"content-type": "text/plain; x=application/json"}, 415),
        ({}, 415),
    ],
)
def test_a_web_page_is_kept_out(headers, status, shared):
    assert post(shared, headers=headers)[0] == status


def test_no_address_is_fetched_and_no_path_opened(shared, server, tmp_path):
    Image.new("RGB", (8, 8)).save(path := tmp_path / "own.png")
    server.verify_request = lambda *request: server.requests.append(request)
    for url in (f"{server.url}/own.png", str(path), path.as_uri(), f"data:image/png,{path}"):
        with pytest.raises(openai.BadRequestError) as caught:
            shared.ask(user({"type": "image_url", "image_url": {"url": url}}, text("Which?")))
        assert caught.value.code == "invalid_image_url"
    assert not server.requests


def claiming(width, height):
    """A small PNG file whose header claims a size."""
    file = file_of(Image.new("RGB", (1, 1)))
    header = b"IHDR" + struct.pack(">II", width, height) + file[24:29]
    return part(file[:12] + header + struct.pack(">I", zlib.crc32(header)) + file[33:])


RED, BLUE = (Image.new("RGB", (64, 64), colour) for colour in ("red", "blue"))


@pytest.mark.parametrize(
    "file",
    [b"", b"words", file_of(RED)[:60], file_of(RED, "EPS"), file_of(RED, "GIF", append_images=[BLUE], save_all=True)],
    ids=["empty", "text", "cut off", "PostScript", "animation"],
)
def test_a_bad_picture_is_refused(file, shared):
    with pytest.raises(openai.BadRequestError) as caught:
        shared.ask(user(part(file), text("Which?")))
    assert caught.value.code == "invalid_image"


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"messages": user(claiming(8001, 8000), text("x"))}, "pixels"),
        ({"messages": user(claiming(100_000, 100_000), text("x"))}, "pixels"),
        ({"messages": user(claiming(20_000, 1), text("x"))}, "side"),
        ({"messages": user(claiming(1024, 1), *[picture()] * 63, text("x"))}, "pixels"),
        ({"messages": user(*[picture()] * 65, text("x"))}, "64 pictures"),
        ({"messages": user(*[text("x")] * 129)}, "128"),
        ({"messages": user(*[text("x")] * 100) * 2}, "128 parts"),
        ({"messages": conflict(caption="x" * 200_000)}, "characters"),
        ({"messages": conflict(), "metadata": [[]] * 130_000}, "brackets"),
        ({"messages": conflict(), "modbias": {"grey": [64, 9000, 9000]}}, "pixels"),
        ({"messages": conflict(), "modbias": {"template": "{question}" + "{caption}" * 16}}, "placeholders"),
    ],
)
def test_an_oversized_request_is_refused(fields, named, shared):
    status, message = post(shared, json.dumps(fields))
    assert status == 413 and named in message


def test_a_large_body_is_refused_before_it_has_arrived(shared, monkeypatch):
    assert post(shared, None, JSON | {"content-length": str(limits.BODY_BYTES + 1)})[0] == 413
    monkeypatch.setattr(limits, "BODY_BYTES", 100)
    assert post(shared, iter([b" " * 60] * 2))[0] == 413  # in chunks, with no length


def test_a_body_that_stalls_gives_up_its_place(shared, monkeypatch):
    monkeypatch.setattr(limits, "BODY_SECONDS", 0.01)
    assert post(shared, None, JSON | {"content-length": "10"})[0] == 408


def test_memory_is_reserved_and_given_back(shared, monkeypatch):
    monkeypatch.setattr(limits, "MEMORY", 100_000)
    for _ in range(3):
        assert shared.ask(user(picture(size=(150, 150)), text("x"))).choices
        with pytest.raises(openai.RateLimitError):
            shared.ask(user(picture(size=(200, 200)), text("x")))


def test_a_byte_order_mark_and_wrapped_base64_are_taken(shared):
    assert post(shared, BODY.replace("base64,iVBO", "base64,iVBO\\r\\n").encode("utf-8-sig"))[0] == 200


@pytest.mark.parametrize("body", ["", "{", "[]", "[" * 5000, '{"messages": "\\ud800"}', b"\xff", '{"messages": [1]}'])
def test_a_malformed_body_is_a_bad_request(body, shared):
    assert post(shared, body)[0] == 400


@pytest.mark.parametrize(("path", "status"), [("/docs", 404), ("/openapi.json", 404), ("/v1/chat/completions", 405)])
def test_other_routes_get_an_error_in_the_same_shape(path, status, shared):
    found, message = post(shared, None, method="GET", path=path)
    assert found == status and "/v1/models" in message
