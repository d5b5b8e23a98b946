"""Requests for the mock server, and ways to make it misbehave."""

import math

import pytest
from PIL import Image

from modbias import Media
from modbias.models.prompts import write_prompt
from tests.colours import COLOURS
from tests.responses import responses

KEY = "sk-a-secret-for-tests"


def looks(result, n=8):
    return (result.plain.n, result.plain.lean.value) == (n, -100)


RED = Media((Image.new("RGB", (16, 12), COLOURS["red"]),))
PROMPT = write_prompt("It is blue.", "Which?", ("blue", "red"))
IN_WORDS = write_prompt("It is blue.", "Which?", ())
USUAL = pytest.approx([0, math.exp(-0.5) + math.exp(-1.5)])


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
