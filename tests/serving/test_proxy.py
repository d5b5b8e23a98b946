"""In front of an endpoint."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import openai
import pytest
from PIL import Image

from modbias.serving.forwarder import _pool
from tests.models.endpoint.helpers import KEY, error, says
from tests.serving.helpers import OPTIONS, conflict, file_of, part, text, user


@pytest.fixture
def proxy(serve, server, monkeypatch):
    monkeypatch.setenv("UPSTREAM_KEY", KEY)

    def proxy(**options):
        client = serve(endpoint=server.url, api_key_env="UPSTREAM_KEY", **{"explain": False} | options)
        server.requests.clear()
        return client

    return proxy


def test_one_request_goes_on_with_its_file_its_limit_and_the_endpoints_key(proxy, server):
    client, file = proxy(), file_of(Image.new("RGB", (2000, 30)), "JPEG")
    server.edit = says("A long", finish="length")
    reply = client.ask(user(part(file), text("<image>", untrusted=True), text("Which?")), max_tokens=2)
    (sent,) = server.requests
    assert (sent.files, sent.budget, sent.headers["authorization"]) == ([file], 2, f"Bearer {KEY}")
    assert sent.text == "Caption: <\N{ZERO WIDTH SPACE}image>\nQuestion: Which?"
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == ("A long", "length")


def test_requests_are_in_flight_together(proxy, server):
    client, barrier = proxy(), Barrier(8)
    server.sense = lambda media, prompt: barrier.wait(30)
    server.edit = lambda request, reply: says(request.text)(request, reply)
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda n: client.ask(conflict(question=f"q{n}")), range(8)))
    assert [each.choices[0].message.content[-2:] for each in replies] == [f"q{n}" for n in range(8)]


def test_an_endpoint_without_probabilities_gives_no_logprobs(proxy, server):
    client = proxy()
    server.edit = says("red")
    reply = client.ask(conflict(), logprobs=True, extra_body=OPTIONS)
    assert (reply.choices[0].message.content, reply.choices[0].logprobs) == ("B", None)


@pytest.mark.parametrize(("upstream", "status"), [(400, 422), (401, 502), (404, 502), (500, 502)])
def test_an_endpoints_error_holds_no_key_and_does_not_last(upstream, status, proxy, server):
    client = proxy()
    server.fault = lambda request: error(upstream, f"bad {KEY}")
    with pytest.raises(openai.APIStatusError) as caught:
        client.ask(conflict())
    assert caught.value.status_code == status
    assert KEY not in caught.value.response.text and server.url not in caught.value.response.text
    server.fault, server.edit = lambda request: None, says(f"It is {KEY}")
    assert client.ask(conflict()).choices[0].message.content == "It is [key]"


def test_a_redirect_is_not_followed(proxy, server, start):
    client, other = proxy(), start()
    server.fault = lambda request: (307, {}, {"location": f"{other.url}/chat/completions"})
    with pytest.raises(openai.InternalServerError):
        client.ask(conflict())
    assert not other.requests


def test_the_clients_key_and_the_default_one_stay_here(serve, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_ORG_ID", KEY)
    serve(endpoint=server.url).ask(conflict())
    assert not any("authorization" in each.headers or KEY in str(each.headers) for each in server.requests)


@pytest.mark.parametrize(("fault", "said"), [("silence", "no reply within"), ([1], "OpenAI format")])
def test_an_endpoint_that_misbehaves_is_a_bad_gateway(fault, said, proxy, server):
    client = proxy(timeout=2)
    server.fault = lambda request: (200, server.closing.wait() if fault == "silence" else fault)
    with pytest.raises(openai.InternalServerError, match=said):
        client.ask(conflict())


def test_the_environments_proxy_serves_other_machines_only(monkeypatch):
    monkeypatch.setenv("https_proxy", "http://me:p%40ss@proxy.test:3128")
    monkeypatch.setenv("no_proxy", "near.test")
    far, *near = (_pool(f"https://{host}/v1") for host in ("far.test", "near.test", "localhost"))  # none connects
    assert (far.proxy.host, far.proxy_headers) == ("proxy.test", {"proxy-authorization": "Basic bWU6cEBzcw=="})
    assert [each.proxy for each in near] == [None, None]


def test_a_rate_limit_is_passed_on(proxy, server):
    client = proxy()
    server.fault = lambda request: error(429)
    with pytest.raises(openai.RateLimitError):
        client.ask(conflict(), timeout=20)
    assert len(server.requests) == 1


def test_a_picture_that_a_long_text_pushes_out_is_noticed(proxy, server):
    client = proxy()
    server.fault = lambda request: request.pictures.clear() if len(request.text) > 3000 else None
    assert client.ask(conflict(caption="x" * 2500)).choices
    with pytest.raises(openai.UnprocessableEntityError, match="dropped a picture"):
        client.ask(conflict(caption="x" * 5000))


def test_a_refused_request_leaves_the_next_its_budget(proxy, server):
    client = proxy()
    server.fault = lambda request: error(400) if "long" in request.text and request.budget > 64 else None
    client.ask(conflict(question="long"))
    client.ask(conflict())
    assert server.requests[-1].budget == server.requests[0].budget == 512


def test_contrast_needs_options_here(proxy):
    with pytest.raises(openai.BadRequestError, match="cannot steer"):
        proxy(mitigate="contrast").ask(conflict())
