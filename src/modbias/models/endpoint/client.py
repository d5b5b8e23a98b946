"""The connection to an OpenAI-compatible server."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from threading import Lock
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

import openai

from modbias.models.base import Usage
from modbias.models.config import InferenceConfig
from modbias.models.endpoint.completions import BUDGET_FIELDS, Completion, read_completion
from modbias.models.endpoint.credentials import Credentials
from modbias.models.endpoint.pool import stop_if_abandoned
from modbias.models.endpoint.served import ServedAnswer
from modbias.models.endpoint.throttle import Throttle
from modbias.models.prompts import Prompt
from modbias.utils.errors import InputError, RequestFailed
from modbias.utils.redaction import redact_url
from modbias.utils.storage import key

RETRIES = 3  # the SDK retries timeouts, 408, 409 and 5xx, and waits as long as it is told, up to two minutes
LOOPBACK = ("localhost", "127.0.0.1", "::1")
TOKEN_LIKE = re.compile(r"<(?=[^\s<>]{1,60}>)|\[(?=/?[A-Z_]{3,}\]|img-\d)")
MALFORMED = (ValueError, AttributeError, TypeError, LookupError, OverflowError, RecursionError)
UNFORMED = "its reply does not follow the OpenAI format"
# Errors that some servers send in place of a reply that ended before its first word.
NO_WORDS = re.compile(r"(?P<cut>output limit was reached)|empty (?:response|reply|completion)", re.IGNORECASE)
BAD_REQUEST = (400, 413, 422)
RATE_LIMITED = 429

T = TypeVar("T")


class ServerError(RequestFailed):
    """A request that failed after its retries."""

    def __init__(self, message: str, status: int | None = None, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after


class RequestParams(NamedTuple):
    """The fields of a request, besides the model and the messages."""

    budget_field: str
    fields: Mapping[str, Any]

    def without_logprobs(self) -> "RequestParams":
        return self._replace(fields={name: value for name, value in self.fields.items() if "logprobs" not in name})


class Client:
    """Sends chat completions to one server. Failures become a `ServerError` that quotes no secret."""

    def __init__(self, settings: InferenceConfig, text_only: bool = False) -> None:
        self.text_only = text_only
        self._credentials, self._throttle = Credentials(settings), Throttle(settings.concurrency)
        self.usage, self._usage_lock = Usage(0, 0), Lock()
        url = self._credentials.url
        self.address, self.fingerprint = redact_url(url), key(url)
        self.extra_body = body = _checked_body(settings.extra_body or {})
        self.max_tokens = next((body[name] for name in BUDGET_FIELDS if body.get(name)), settings.max_tokens)
        connection = openai.DefaultHttpxClient(
            follow_redirects=False,  # pictures and captions go to this address alone
            trust_env=urlsplit(url).hostname not in LOOPBACK,
            event_hooks={
                "request": [lambda _: stop_if_abandoned(), self._credentials.set_headers],  # before each retry too
                "response": [_disable_rate_limit_retries],
            },
        )
        self._client = openai.OpenAI(
            base_url=url, api_key="unused", max_retries=RETRIES, timeout=settings.timeout, http_client=connection
        )

    def models(self) -> list[str]:
        return self._send(partial(self._client.get, "/models"), lambda body: [str(each["id"]) for each in body["data"]])

    def complete(
        self, model: str, prompt: Prompt, pictures: list[str], params: RequestParams, budget: int
    ) -> Completion:
        messages = [{"role": "system", "content": _defused(prompt.system)}] if prompt.system else []
        messages.append({"role": "user", "content": self._content(prompt, pictures)})
        body = {**params.fields, params.budget_field: budget, "model": model, "messages": messages}
        try:
            reply = self._post(body, partial(read_completion, budget=budget))
        except ServerError as refusal:
            if no_words := NO_WORDS.search(str(refusal)):
                return Completion(was_cut=bool(no_words["cut"]), budget=budget)
            raise
        self._count(Usage(reply.prompt_tokens, reply.completion_tokens))
        redact = self._credentials.redact
        return reply._replace(text=redact(reply.text), reasoning=redact(reply.reasoning))

    def ask_served(self, body: dict[str, Any]) -> ServedAnswer:
        answer = self._post(body, ServedAnswer.read)
        self._count(answer.usage)
        return answer._replace(text=self._credentials.redact(answer.text))

    def _count(self, usage: Usage) -> None:
        with self._usage_lock:
            self.usage = Usage.total([self.usage, usage])

    def _content(self, prompt: Prompt, pictures: list[str]) -> Any:
        if self.text_only:  # some servers without vision take no list of parts
            return _defused("\n".join(filter(None, (prompt.prefix, prompt.text))))
        parts: list[Any] = [{"type": "text", "text": _defused(prompt.prefix)}] if prompt.prefix else []
        parts += [{"type": "image_url", "image_url": {"url": picture}} for picture in pictures]
        return [*parts, {"type": "text", "text": _defused(prompt.text)}]

    def _post(self, body: dict[str, Any], parse: Callable[[Any], T]) -> T:
        return self._send(partial(self._client.post, "/chat/completions", body=body), parse)

    def _send(self, request: Callable[..., Any], parse: Callable[[Any], T]) -> T:
        while True:
            with self._throttle.turn() as started:
                stop_if_abandoned()
                try:
                    body = self._send_once(request)
                    self._throttle.accepted(started)
                    return parse(body)
                except ServerError as refusal:
                    stop_if_abandoned()  # it is then no failure of the server's
                    if refusal.status != RATE_LIMITED or not self._throttle.refused(started, refusal.retry_after):
                        raise
                except MALFORMED:
                    raise ServerError(UNFORMED) from None

    def _send_once(self, request: Callable[..., Any]) -> Any:
        try:
            response = request(cast_to=object)
        except openai.APITimeoutError:
            raise ServerError("no reply within --timeout") from None
        except openai.APIStatusError as error:
            raise self._refusal(error.status_code, error.body, _retry_after(error.response.headers)) from None
        except openai.APIError:
            raise ServerError("no connection") from None
        return self._without_error(response)

    def _without_error(self, response: Any) -> Any:
        if (problem := response.get("error")) and not response.get("choices"):  # a gateway's error, with status 200
            code = problem.get("code") if isinstance(problem, dict) else None
            raise self._refusal(code if isinstance(code, int) else 200, problem, None)
        return response

    def _refusal(self, status: int, body: object, retry_after: float | None) -> ServerError:
        if status in (401, 403):  # these replies quote part of the key
            return ServerError(f"status {status}, access denied", status)
        fields = body if isinstance(body, dict) else {}
        message = self._credentials.scrub(str(fields.get("message", body) or "no message"))
        if "insufficient_quota" in (fields.get("code"), fields.get("type")):  # no wait clears it
            retry_after = float("inf")
        return ServerError(f"status {status}, {message}", status, retry_after)


def _defused(text: str) -> str:
    """Break up whatever looks like a special token, since the server's tokenizer is unknown."""
    return TOKEN_LIKE.sub("\\g<0>\N{ZERO WIDTH SPACE}", text)


def _checked_body(fields: dict[str, Any]) -> dict[str, Any]:
    if "model" in fields:
        raise InputError('--extra-body cannot set "model". Remove it, and name the model with --model.')
    if "messages" in fields:
        raise InputError('--extra-body cannot set "messages", which hold the questions. Remove it.')
    if fields.get("stream"):
        raise InputError('--extra-body cannot turn on "stream", since replies are read whole. Remove it.')
    for name in BUDGET_FIELDS:
        if (tokens := fields.get(name)) is not None and (type(tokens) is not int or tokens < 1):
            raise InputError(f'"{name}" in --extra-body is not a positive whole number. Use --max-tokens.')
    return fields


def _disable_rate_limit_retries(response: Any) -> None:
    """Leave 429 to `Throttle`. The SDK would retry in each thread alone, and give up within seconds."""
    if response.status_code == RATE_LIMITED:
        response.headers["x-should-retry"] = "false"


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if (seconds := float(headers[name]) / per_second) > 0:
                return seconds
    return None
