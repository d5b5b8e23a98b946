"""Who may reach the server."""

import hashlib
import hmac
import os
import re
import socket
from collections.abc import Mapping
from ipaddress import ip_address

from modbias.serving.config import KEY_VARIABLE
from modbias.serving.errors import Refusal
from modbias.utils.errors import InputError

LOOPBACK_HOST = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)


class Access:
    """With a key, admits whoever has it. Without one, admits programs on this machine, but no web page."""

    def __init__(self) -> None:
        key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"{KEY_VARIABLE} holds a line break or a special character. Set it again.")
        self._digest = _digest(key) if key else None

    def bind(self, host: str, port: int) -> socket.socket:
        """Take the port. Nothing can connect until the socket listens."""
        try:
            found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError):
            raise InputError(f"--host cannot be {host!r:.80}. Give an address, such as 127.0.0.1.") from None
        family, kind, protocol, _, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        if not self._digest and not ip_address(address[0]).is_loopback:
            raise InputError(f"--host {host} lets other machines in, so it needs a key. Put one in {KEY_VARIABLE}.")
        bound = socket.socket(family, kind, protocol)  # asyncio turns Nagle's delay off only if the protocol is named
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
        try:
            bound.bind(address)
        except OSError as error:
            bound.close()
            raise InputError(f"Cannot listen on {host}:{port}: {error.strerror}. Change --port or --host.") from None
        return bound

    def check(self, headers: Mapping[str, str]) -> None:
        if self._digest:
            scheme, _, key = headers.get("authorization", "").partition(" ")
            if not (hmac.compare_digest(_digest(key.strip()), self._digest) and scheme.lower() == "bearer"):
                raise Refusal("The API key is missing or wrong.", status=401, code="invalid_api_key")
        # A page can point its own name at this machine, but cannot change these headers.
        elif "origin" in headers or not LOOPBACK_HOST.fullmatch(headers.get("host", "")):
            raise Refusal(
                f"Without a key, this server answers only as localhost, and no web page. Set {KEY_VARIABLE} on it.",
                status=403,
            )


def listen(bound: socket.socket) -> None:
    try:
        bound.listen()
    except OSError:
        raise InputError("Another server took the port while the model was loading. Change --port.") from None


def _digest(key: str) -> bytes:
    """Digests are of one length, so comparing them does not show the key's."""
    return hashlib.sha256(key.encode()).digest()
