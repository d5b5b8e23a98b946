"""Requests that come together."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from threading import Event
from urllib.parse import urlsplit

import openai
import pytest
from PIL import Image

import modbias
from modbias.models.auto import resolve_model
from modbias.models.base import Model
from modbias.models.config import InferenceConfig
from modbias.models.custom import CustomModel
from modbias.serving import limits
from modbias.serving.batcher import Batcher
from tests import tiny_models
from tests.colours import COLOURS
from tests.serving.helpers import OPTIONS, Gullible, conflict, text, user


class Held(Model):
    """Waits to be let go, and notes the questions of each batch. One about a fault breaks its whole batch."""

    name = "held"

    def __init__(self, model):
        self.model, self.batches, self.started, self.go = model, [], Event(), Event()

    def respond(self, requests):
        self.started.set()
        assert self.go.wait(30)
        requests = list(requests)
        self.batches.append({request.source.question for request in requests})
        if "fault" in self.batches[-1]:
            raise RuntimeError("a private detail")
        return self.model.respond(requests)


@pytest.fixture
def together(monkeypatch):
    """Keeps the model busy until all the calls are waiting, and returns their futures."""
    callers, respond = [], Batcher.respond

    def noted(self, requests, caller):
        callers.append(caller)
        return respond(self, requests, caller)

    monkeypatch.setattr(Batcher, "respond", noted)

    def together(client, model, calls, meanwhile=lambda callers: None):
        with ThreadPoolExecutor(len(calls) + 1) as pool:
            callers.clear()
            pool.submit(client.ask, conflict(question="first"), max_tokens=1)
            assert model.started.wait(30)
            futures = [pool.submit(call) for call in calls]
            try:
                until(lambda: len(callers) > len(calls))
                meanwhile(callers)
            finally:
                model.go.set()
        return futures

    return together


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_one_batch_gives_each_what_it_gets_alone(serve, tiny, together):
    model = Held(resolve_model(tiny, None, InferenceConfig()).load())
    client = serve(model, mitigate="contrast")
    asked = [
        {"messages": [{"role": "system", "content": "s" * n}, *conflict(colour, question=f"q{n}")], "max_tokens": n + 2}
        for n, colour in enumerate(COLOURS)
    ]
    asked += [asked[0], asked[0] | {"max_tokens": 6}, asked[1] | {"extra_body": OPTIONS}]
    futures = together(client, model, [lambda each=each: client.ask(**each) for each in asked])
    assert model.batches == [{"first"}, {"q0", "q1", "q2", "q3"}]
    for future, each in zip(futures, asked, strict=True):
        found, alone = future.result(), client.ask(**each)
        assert (found.choices, found.usage) == (alone.choices, alone.usage)
        assert found.modbias.get("probs", {}) == pytest.approx(alone.modbias.get("probs", {}), abs=1e-5)


def test_a_request_that_breaks_its_batch_fails_alone(serve, together, caplog):
    model = Held(CustomModel(Gullible()))
    client = serve(model)
    calls = [lambda each=each: client.ask(conflict(question=each)) for each in ("a", "fault", "b")]
    first, faulty, last = together(client, model, calls)
    assert first.result().choices[0].message.content == last.result().choices[0].message.content == "blue"
    assert isinstance(faulty.exception(), openai.InternalServerError)
    assert "private" in caplog.text and "private" not in str(faulty.exception())


def test_a_client_that_has_gone_costs_no_work(serve, together):
    model = Held(CustomModel(Gullible()))
    client = serve(model)
    connection = HTTPConnection(urlsplit(client.url).netloc)
    body, headers = json.dumps({"messages": conflict(question="gone")}), {"content-type": "application/json"}

    def hang_up(callers):
        connection.close()
        until(lambda: any(caller.gone.is_set() for caller in callers))

    calls = [lambda: connection.request("POST", "/v1/chat/completions", body, headers), lambda: client.ask(conflict())]
    assert together(client, model, calls, hang_up)[1].result().choices[0].message.content == "blue"
    assert model.batches == [{"first"}, {"Which colour?"}]


def test_a_full_queue_refuses_at_once_and_then_recovers(serve, together, monkeypatch):
    model = Held(CustomModel(Gullible()))
    client = serve(model)
    monkeypatch.setattr(limits, "REQUESTS", 2)

    def one_more(callers):
        with pytest.raises(openai.RateLimitError) as caught:
            client.ask(conflict())
        assert caught.value.response.headers["retry-after"] == "1"

    (future,) = together(client, model, [lambda: client.ask(conflict())], one_more)
    assert future.result().choices == client.ask(conflict()).choices


def test_an_odd_request_costs_later_ones_no_shortcut(serve, tiny, monkeypatch):
    model = resolve_model(tiny, None, InferenceConfig()).load()
    client, ran = serve(model, explain=False), []
    choose = model._choose

    def fussy(engine, groups):
        ran.append(engine)
        if "odd" in groups[0].prompts[0].text and engine != "plain":
            raise ValueError("it cannot")
        return choose(engine, groups)

    monkeypatch.setattr(model, "_choose", fussy)
    client.ask(conflict(question="odd"), extra_body=OPTIONS)
    client.ask(conflict(), extra_body=OPTIONS)
    assert ran[-2:] == ["plain", "tree"]


def test_a_prompt_past_the_context_is_the_requests_fault(serve, tiny):
    with pytest.raises(openai.UnprocessableEntityError, match="past the model's limit"):
        serve(tiny, explain=False).ask(conflict(caption="x" * 20_000))


@pytest.mark.parametrize("build", [tiny_models.llava, tiny_models.qwen])
def test_text_alone_gets_the_models_own_reply(build, serve):
    model, processor = build()
    client = serve(model, processor=processor)
    client.ask(conflict(), max_tokens=1)
    reply = client.ask(user(text("Hi")), max_tokens=4)
    chat = {"add_generation_prompt": True, "tokenize": True, "return_dict": True, "return_tensors": "pt"}
    inputs = processor.apply_chat_template(user(text("Question: Hi")), **chat)
    tokens = model.eval().generate(**inputs, max_new_tokens=4, do_sample=False)[0, reply.usage.prompt_tokens :]
    assert reply.choices[0].message.content == processor.decode(tokens, skip_special_tokens=True).strip()


@pytest.mark.slow
def test_a_trained_folder_with_a_fusion(serve, tiny, colours, tmp_path):
    trained = modbias.train(colours, model=tiny, out=tmp_path / "m", fusion="cross-attention", steps=1, progress=False)
    asked = {"caption": "It is blue.", "option": ["blue", "red"], "model": trained.folder, "progress": False}
    local = modbias.ask(Image.new("RGB", (16, 12), "red"), "Which colour?", **asked)
    client = serve(trained.folder)
    assert client.ask(conflict(), extra_body=OPTIONS).modbias["probs"] == pytest.approx(local.probs, abs=1e-5)
    assert client.ask(conflict(), max_tokens=2).usage.completion_tokens == 2
    assert client.ask(user(text("Hi")), max_tokens=2).usage.completion_tokens == 2
