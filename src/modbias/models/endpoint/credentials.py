"""A server's secrets: its key, and whatever may be one in its address or in --extra-body."""

import os
import re
from collections.abc import Iterable
from urllib.parse import unquote, urlsplit

from modbias.utils.errors import InputError, printable
from modbias.utils.redaction import USUAL_SEGMENT, hide_secrets

OPENAI = "https://api.openai.com/v1"
KEY_PIECE = 6
LONGEST_QUOTE = 200


def checked_address(url: str) -> str:
    """Validate --endpoint. No message quotes it, since people put keys into addresses."""
    if not _origin(url) or not url.isprintable():
        raise InputError("--endpoint is not a web address. Write it like http://localhost:8000/v1.")
    if "@" in urlsplit(url).netloc or urlsplit(url).query or urlsplit(url).fragment:
        raise InputError("--endpoint holds a password or a query. Remove it; a key goes through --api-key-env.")
    return url.strip().rstrip("/").removesuffix("/chat/completions")


def is_default_host(url: str) -> bool:
    """Whether OPENAI_API_KEY is meant for this server: the one at OPENAI_BASE_URL or, without that, OpenAI."""
    return _origin(url) == _origin(os.environ.get("OPENAI_BASE_URL") or OPENAI)


def read_key(variable: str | None, url: str) -> str:
    key = os.environ.get(variable or "OPENAI_API_KEY", "").strip() if variable or is_default_host(url) else ""
    if variable and not key:
        raise InputError("--api-key-env names no variable that is set. Give the variable's name, not the key.")
    if not (key.isascii() and key.isprintable()):
        raise InputError("The API key holds a line break or a special character. Copy it again.")
    return key


def secrets_in_address(url: str) -> list[str]:
    """The parts that `shareable_address` hides, as written and as a server decodes them."""
    hidden = [segment for segment in urlsplit(url).path.split("/") if not USUAL_SEGMENT.fullmatch(segment)]
    return [*hidden, *map(unquote, hidden)]


def secrets_in_body(body: object) -> list[str]:
    found: list[str] = []
    hide_secrets(body, found.append)
    return found


def scrubbed(message: str, secrets: Iterable[str]) -> str:
    """Shorten a server's message, and hide each word that quotes a secret whole, cut short or masked."""
    signs = {re.escape("***")}
    for secret in " ".join(secrets).split():
        signs |= {re.escape(secret[start : start + KEY_PIECE]) for start in range(len(secret) - KEY_PIECE + 1)}
        signs.add(rf"(?<![a-z\d]){re.escape(secret)}(?![a-z\d])")
    leak = re.compile("|".join(signs), re.IGNORECASE)
    words = printable(message[: 10 * LONGEST_QUOTE]).split()
    return " ".join("[key]" if leak.search(word) else word for word in words)[:LONGEST_QUOTE].rstrip(".")


def _origin(url: str) -> tuple[str, str, int] | None:
    try:
        parts = urlsplit(url)
        usual_port = {"http": 80, "https": 443}[parts.scheme]
        return (parts.scheme, parts.hostname, parts.port or usual_port) if parts.hostname else None
    except (ValueError, KeyError):
        return None
