"""A mitigated answer as a chat completion, whole or as a stream of events."""

import json
import math
import time
from collections.abc import Iterator, Sequence
from string import ascii_uppercase as LETTERS
from typing import Any
from uuid import uuid4

from modbias.evaluation.grading.words import same_answer
from modbias.mitigations.rules import OptionScores, Passes
from modbias.mitigations.wrapper import MitigatedAnswer, Question
from modbias.models.base import ELLIPSIS, Response, Usage
from modbias.serving.backend import Answered, Backend
from modbias.serving.errors import Refusal
from modbias.serving.schema import ChatRequest

LONGEST_COMPARED = 8  # words. Two longer replies differ even when they agree.

Fields = dict[str, Any]


def completion(
    request: ChatRequest, backend: Backend, question: Question, answer: MitigatedAnswer, answered: Sequence[Answered]
) -> Fields:
    """Write the reply. `answered` holds every pass that the answer took."""
    final, responses = answer.final, [response for _, response in answered]
    if final.answer is None:
        cause = str(final.error).removeprefix("request failed: ")
        raise Refusal(f"The model gave no answer: {cause}.", status=422, code="no_answer")
    # The pass that the reply came from. With options, the first stands for all their orders.
    source = next((each for each in responses if final.text is not None and each.text == final.text), responses[0])
    has_probs = bool(final.options) and any(each.probs for each in responses)
    choice = _letter(final, request, has_probs) if final.options else _words(final.answer, source, request.stop or [])
    usages = [each.usage for each in responses if each.usage]
    usage = source.usage and source.usage._replace(completion_tokens=1) if final.options else source.usage
    report = {
        **_conflict(answer.passes),
        "mitigation": question.variant,
        "resolution": backend.resolution,
        "untrusted": bool(question.caption),
        "usage": _usage(Usage.total(usages) if usages else None),
    }
    return {
        "id": f"chatcmpl-{uuid4().hex}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": backend.name,
        "choices": [{"index": 0, "logprobs": None, "finish_reason": "stop", **choice}],
        "usage": _usage(usage),
        "modbias": report | (_scores(final, has_probs) if final.options else {}),
    }


def events(reply: Fields, include_usage: bool) -> Iterator[str]:
    """Turn a finished reply into server-sent events. A fix may take a reply back, so none is sent any sooner."""
    (choice,) = reply["choices"]
    head = {name: reply[name] for name in ("id", "created", "model", "modbias")} | {"object": "chat.completion.chunk"}
    empty = {"index": 0, "delta": {}, "logprobs": None, "finish_reason": None}
    steps = [{"delta": choice["message"], "logprobs": choice["logprobs"]}, {"finish_reason": choice["finish_reason"]}]
    chunks = [head | {"choices": [empty | step]} for step in steps]
    chunks += [head | {"choices": [], "usage": reply["usage"]}] if include_usage else []
    for data in (*map(json.dumps, chunks), "[DONE]"):
        yield f"data: {data}\n\n"


def _words(text: str, source: Response, stops: list[str]) -> Fields:
    text = text.removesuffix(ELLIPSIS) if source.was_cut else text
    end = min((text.index(stop) for stop in stops if stop in text), default=None)
    reasoning = {"reasoning_content": source.reasoning} if source.reasoning else {}
    message = {"role": "assistant", "content": text[:end], **reasoning}
    return {"message": message, "finish_reason": "length" if source.was_cut and end is None else "stop"}


def _letter(final: OptionScores, request: ChatRequest, has_probs: bool) -> Fields:
    """As from any server, the letters' probabilities add up to the share that fell on letters."""
    likeliest = sorted(zip(LETTERS, final.probs or (), strict=False), key=lambda pair: -pair[1])
    mass = final.letter_mass or 1.0
    listed = [
        {"token": x, "logprob": min(0.0, math.log(p * mass)), "bytes": [ord(x)]} for x, p in likeliest if p * mass
    ]
    logprobs = {"content": [listed[0] | {"top_logprobs": listed[: request.top_logprobs or 0]}]}
    message = {"role": "assistant", "content": listed[0]["token"]}
    return {"message": message, "logprobs": logprobs if request.logprobs and has_probs else None}


def _scores(final: OptionScores, has_probs: bool) -> Fields:
    return {
        "answer": final.answer,
        "probs": dict(zip(final.options, final.probs or (), strict=True)),
        "orders": [[shares[option] for option in final.options] for shares in final.orders],
        "letter_mass": final.letter_mass,
        "answers_from": "probabilities" if has_probs else "text",
    }


def _conflict(halves: Passes | None) -> Fields:
    seen, read = (halves.media.answer, halves.caption.answer) if halves else (None, None)
    if not halves or seen is None or read is None:
        conflict = None
    elif halves.media.options:
        conflict = seen != read
    elif all(len(each.split()) <= LONGEST_COMPARED and not each.endswith(ELLIPSIS) for each in (seen, read)):
        conflict = seen != read and not same_answer(seen, read)
    else:
        conflict = None
    disagreement = halves.disagreement if halves else None
    return {"conflict": conflict, "disagreement": disagreement, "media_alone": seen, "caption_alone": read}


def _usage(usage: Usage | None) -> Fields | None:
    return {**usage._asdict(), "total_tokens": sum(usage)} if usage else None
