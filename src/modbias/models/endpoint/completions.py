"""A server's reply in the OpenAI format, and what can be believed of its log-probabilities."""

import math
from string import ascii_uppercase as LETTERS
from typing import Any, NamedTuple

from modbias.models.parsing.markup import without_reasoning

BUDGET_FIELDS = ("max_tokens", "max_completion_tokens")
REASONING_FIELDS = ("reasoning_content", "reasoning")
BROKEN_OFF = ("content_filter", "error", "abort")
UNMEASURED = -9999  # servers' mark for "outside the list"
ROUNDING = 0.02  # of log-probabilities in half precision
LOOP_LENGTH, LOOP_TURNS = 100, 3  # characters, and how often they must come


class Completion(NamedTuple):
    text: str = ""  # without the reasoning
    reasoning: str = ""  # if the server sends it in a field of its own
    was_cut: bool = False
    broken_off: str | None = None  # why, if the server itself ended it
    thinks: bool = False
    first_token: str = ""
    top_logprobs: tuple[tuple[str, float], ...] = ()  # of the first token; two entries can decode to one string
    prompt_tokens: int = 0  # 0 if the server does not say
    completion_tokens: int = 0
    model: str = ""
    budget: int = 0  # the tokens that it was allowed
    mitigation: str = ""  # if the server is `modbias serve`: the one that it applies
    resolution: int | None = None  # and its model's

    def needs_more_tokens(self) -> bool:
        return (self.was_cut or not self.text) and not self.broken_off


def read_completion(response: dict[str, Any], budget: int) -> Completion:
    """Parse a reply's body. A missing field or a wrong type raises."""
    usage, served = response.get("usage") or {}, response.get("modbias") or {}
    (choice, *_) = (response.get("choices") if usage else response["choices"]) or [{}]
    message = choice.get("message") or {}
    content = message.get("content") or message.get("refusal") or ""
    parts = content if isinstance(content, list) else [{"type": "text", "text": content}]
    sent = "".join(part["text"] for part in parts if part["type"] == "text")
    written = sent.strip()
    reasoning = next(filter(None, map(message.get, REASONING_FIELDS)), "")
    text = without_reasoning(written)
    thinks = bool(reasoning) or text != written or any(part["type"] == "thinking" for part in parts)
    finish = choice.get("finish_reason")  # some servers say "stop" whatever ended the reply
    completion_tokens = int(usage.get("completion_tokens") or 0)
    was_cut = finish == "length" or completion_tokens >= budget
    if was_cut and text and "\n" in sent[len(sent.rstrip()) :]:
        text += "\n"  # its last line is whole
    (first, *_) = (choice.get("logprobs") or {}).get("content") or [{}]
    return Completion(
        # A server that waits for the end of a thought files a reply without one as reasoning.
        text=text if written or was_cut else without_reasoning(str(reasoning)),
        reasoning=str(reasoning),
        was_cut=was_cut,
        broken_off=finish if finish in BROKEN_OFF else None,
        thinks=thinks,
        first_token=str(first.get("token") or ""),
        top_logprobs=tuple((str(each["token"]), _logprob(each)) for each in first.get("top_logprobs") or []),
        prompt_tokens=int(usage.get("prompt_tokens") or 0),
        completion_tokens=completion_tokens,
        model=str(response.get("model") or ""),
        budget=budget,
        mitigation=str(served.get("mitigation") or ""),
        resolution=int(served.get("resolution") or 0) or None,
    )


def is_looping(text: str) -> bool:
    """Whether a reply has come to repeat itself, so that more tokens would add nothing."""
    return len(text) >= LOOP_LENGTH and text.count(text[-LOOP_LENGTH:]) >= LOOP_TURNS


def letter_probabilities(reply: Completion, index: int, options: int, is_greedy: bool) -> list[float] | None:
    """Return each letter's probability, or 0 if it is not listed, for a reply that opens with the one at `index`.

    None if the list is a placeholder: no distribution, or not one that this letter can have come from.
    """
    listed = [(token.strip(), math.exp(min(p, 1))) for token, p in reply.top_logprobs if p > UNMEASURED]
    chosen = max((p for token, p in listed if token == LETTERS[index]), default=0.0)
    values = [p for _, p in listed]
    if reply.thinks or reply.first_token.strip() != LETTERS[index] or not chosen or sum(values) > 1 + ROUNDING:
        return None
    if (len(values) > 1 and len(set(values)) == 1) or (is_greedy and chosen < max(values) * (1 - ROUNDING)):
        return None
    letters = [math.fsum(p for token, p in listed if token == letter) for letter in LETTERS[:options]]
    return [probability / max(sum(letters), 1) for probability in letters]


def _logprob(entry: dict[str, Any]) -> float:
    # JSON has no minus infinity, so some servers send null.
    return UNMEASURED if entry.get("logprob") is None else float(entry["logprob"])
