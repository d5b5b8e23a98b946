"""The connection to an OpenAI-compatible server, and the care of its key."""

import base64
import io
import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import openai
from PIL import Image

from modbias.errors import InputError, RequestFailed, first_line
from modbias.protocol.settings import Settings

OPENAI = "https://api.openai.com/v1"
RETRIES = 3  # the client retries timeouts, 408, 409, 429 and 5xx, and waits as long as it is told, up to two minutes
KEY_PIECE = 6
LOOPBACK = ("localhost", "127.0.0.1", "::1")
# The client adds others from the environment, such as an organisation's id.
HARMLESS_HEADERS = {"host", "accept", "accept-encoding", "connection", "content-length", "content-type", "user-agent"}
TOKEN_LIKE = re.compile(r"<(?=[^\s<>]{1,60}>)|\[(?=/?[A-Z_]{3,}\]|img-\d)")


class Refused(RequestFailed):
    """A request that failed after its retries."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Completion(NamedTuple):
    text: str
    first_token: dict[str, float]  # the log-probabilities of its likeliest values; empty if the server gives none
    prompt_tokens: int  # 0 if the server does not say
    was_cut: bool
    model: str


class Server:
    def __init__(self, settings: Settings) -> None:
        self.url = _checked_address(settings.endpoint or "")
        self._is_home = _origin(self.url) == _origin(os.environ.get("OPENAI_BASE_URL") or OPENAI)
        self._key = _read_key(settings.api_key_env, self._is_home)
        connection = openai.DefaultHttpxClient(
            follow_redirects=False,  # pictures and captions go to this address alone
            trust_env=urlsplit(self.url).hostname not in LOOPBACK,
            event_hooks={"request": [self._set_headers]},
        )
        self.client = openai.OpenAI(
            base_url=self.url, api_key="unused", max_retries=RETRIES, timeout=settings.timeout, http_client=connection
        )

    def models(self) -> list[str]:
        try:
            return [model.id for model in self.client.models.list()]
        except (openai.APIError, ValueError, AttributeError, TypeError) as error:
            raise self._refusal(error) from None

    def complete(self, model: str, prefix: str, pictures: Sequence[str], text: str, **options: Any) -> Completion:
        content: list[Any] = [_as_text(prefix)] if prefix else []
        content += [{"type": "image_url", "image_url": {"url": picture}} for picture in pictures]
        content.append(_as_text(text))
        messages: Any = [{"role": "user", "content": content}]
        try:
            response = self.client.chat.completions.create(model=model, messages=messages, **options)
            if not response.choices and (problem := getattr(response, "error", None)):
                raise Refused(self._without_key(str(problem)))
            return _read(response)
        except (openai.APIError, ValueError, AttributeError, TypeError, LookupError) as error:
            raise self._refusal(error) from None

    def _set_headers(self, request: Any) -> None:
        for name in list(request.headers):
            if name == "authorization" or not (self._is_home or name in HARMLESS_HEADERS):
                del request.headers[name]
        if self._key:
            request.headers["authorization"] = f"Bearer {self._key}"

    def _refusal(self, error: Exception) -> Refused:
        if isinstance(error, openai.APITimeoutError):
            return Refused("no reply within --timeout")
        if isinstance(error, openai.APIConnectionError):
            return Refused("no connection")
        if not isinstance(error, openai.APIStatusError):
            return Refused("its reply does not follow the OpenAI format")
        if error.status_code in (401, 403):  # these replies quote part of the key
            return Refused(f"status {error.status_code}, access denied", error.status_code)
        said = first_line(Exception(error.body.get("message", error.body) if isinstance(error.body, dict) else error))
        return Refused(f"status {error.status_code}, {self._without_key(said)}", error.status_code)

    def _without_key(self, said: str) -> str:
        """Servers quote a key whole, cut short or masked."""
        size = min(KEY_PIECE, len(self._key))
        pieces = {self._key[start : start + size] for start in range(len(self._key) - size + 1) if size}
        words = said[:200].split()
        return " ".join("[key]" if "***" in word or any(piece in word for piece in pieces) else word for word in words)


def data_url(image: Image.Image) -> str:
    """PNG, so that a server gets the very pixels that a local model would."""
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=1, icc_profile=None)
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def _as_text(text: str) -> dict[str, str]:
    """The server's tokenizer is unknown, so whatever looks like a special token is broken up."""
    return {"type": "text", "text": TOKEN_LIKE.sub("\\g<0>\N{ZERO WIDTH SPACE}", text)}


def _read(response: Any) -> Completion:
    choice = response.choices[0]
    tokens = (choice.logprobs and choice.logprobs.content) or []
    first_token = {each.token: float(each.logprob) for each in (tokens and tokens[0].top_logprobs) or []}
    prompt_tokens = int((response.usage and response.usage.prompt_tokens) or 0)
    text = choice.message.content or ""
    if isinstance(text, list):
        text = "".join(part["text"] for part in text if part["type"] == "text")
    return Completion(str(text), first_token, prompt_tokens, choice.finish_reason == "length", str(response.model))


def _checked_address(url: str) -> str:
    """No message quotes it, since people put keys into addresses."""
    if not _origin(url) or not url.isprintable():
        raise InputError("--endpoint is not a web address. Write it like http://localhost:8000/v1.")
    if "@" in urlsplit(url).netloc or urlsplit(url).query or urlsplit(url).fragment:
        raise InputError("--endpoint holds a password or a query. Remove it; a key goes through --api-key-env.")
    return url.strip().rstrip("/").removesuffix("/chat/completions")


def _origin(url: str) -> tuple[str, str, int] | None:
    try:
        parts = urlsplit(url)
        usual_port = {"http": 80, "https": 443}[parts.scheme]
        return (parts.scheme, parts.hostname, parts.port or usual_port) if parts.hostname else None
    except (ValueError, KeyError):
        return None


def _read_key(variable: str | None, is_home: bool) -> str:
    """OPENAI_API_KEY is meant for OPENAI_BASE_URL or, without that, for OpenAI. Any other use must be asked for."""
    key = os.environ.get(variable or "OPENAI_API_KEY", "").strip() if variable or is_home else ""
    if variable and not key:
        raise InputError("--api-key-env names no variable that is set. Give the variable's name, not the key.")
    if not (key.isascii() and key.isprintable()):
        raise InputError("The API key holds a line break or a special character. Copy it again.")
    return key
