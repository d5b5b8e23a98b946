"""A server's secrets: its key, and whatever may be one in its address or in --extra-body."""

import os
import re
from typing import Any
from urllib.parse import unquote, urlsplit

from modbias.models.config import InferenceConfig
from modbias.utils.errors import InputError, printable
from modbias.utils.redaction import USUAL_SEGMENT, hide_secrets

OPENAI = "https://api.openai.com/v1"
# The SDK adds others from the environment, such as an organisation's id.
HARMLESS_HEADERS = {"host", "accept", "accept-encoding", "connection", "content-length", "content-type", "user-agent"}
KEY_PIECE, SHORTEST_KEY = 6, 12
LONGEST_QUOTE = 200


class Credentials:
    """Sends a key to its own address alone, and hides secrets in what comes back."""

    def __init__(self, settings: InferenceConfig) -> None:
        self.url, variable = _checked_address(settings.endpoint or ""), settings.api_key_env
        # OPENAI_API_KEY is meant for OPENAI_BASE_URL or, without that, for OpenAI. Any other use must be asked for.
        self._is_default = _origin(self.url) == _origin(os.environ.get("OPENAI_BASE_URL") or OPENAI)
        self._key = os.environ.get(variable or "OPENAI_API_KEY", "").strip() if variable or self._is_default else ""
        if variable and not self._key:
            raise InputError("--api-key-env names no variable that is set. Give the variable's name, not the key.")
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError("The API key holds a line break or a special character. Copy it again.")
        in_path = [part for part in urlsplit(self.url).path.split("/") if not USUAL_SEGMENT.fullmatch(part)]
        secrets = [self._key, *in_path, *map(unquote, in_path)]
        hide_secrets(settings.extra_body, secrets.append)
        self._secrets = " ".join(secrets).split()

    def set_headers(self, request: Any) -> None:
        for name in list(request.headers):
            if name == "authorization" or not (self._is_default or name in HARMLESS_HEADERS):
                del request.headers[name]
        if self._key:
            request.headers["authorization"] = f"Bearer {self._key}"

    def scrub(self, message: str) -> str:
        """Shorten an error message, and hide each word that quotes a secret whole, cut short or masked."""
        signs = {re.escape("***")}
        for secret in self._secrets:
            signs |= {re.escape(secret[start : start + KEY_PIECE]) for start in range(len(secret) - KEY_PIECE + 1)}
            signs.add(rf"(?<![a-z\d]){re.escape(secret)}(?![a-z\d])")
        leak = re.compile("|".join(signs), re.IGNORECASE)
        words = printable(message[: 10 * LONGEST_QUOTE]).split()
        return " ".join("[key]" if leak.search(word) else word for word in words)[:LONGEST_QUOTE].rstrip(".")

    def redact(self, reply: str) -> str:
        """Hide whole keys in a reply. A shorter secret could be a word of the answer."""
        for secret in self._secrets:
            if len(secret) >= SHORTEST_KEY:
                reply = reply.replace(secret, "[key]")
        return reply


def _checked_address(url: str) -> str:
    """Validate --endpoint. No message quotes it, since people put keys into addresses."""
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
