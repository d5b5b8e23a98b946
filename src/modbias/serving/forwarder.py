"""The proxy's connection to its endpoint."""

import json
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3
from pydantic_core import to_json

from modbias.models.config import InferenceConfig
from modbias.models.endpoint.client import LOOPBACK, MALFORMED, UNFORMED, Client, ServerError
from modbias.models.endpoint.pool import stop_if_abandoned

T = TypeVar("T")


class Forwarder(Client):
    """Sends each request once, and leaves retries and rate limits to whoever asked.

    It goes around the SDK, whose work on a request, and on each open connection, would be most of what the proxy adds.
    """

    def __init__(self, settings: InferenceConfig) -> None:
        super().__init__(settings)
        self._url = f"{self._credentials.url}/chat/completions"
        usual = {name.lower(): value for name, value in self._client.default_headers.items() if isinstance(value, str)}
        self._credentials.set_headers(SimpleNamespace(headers=usual))
        self._headers = usual
        self._pool = _pool(self._url, maxsize=settings.concurrency, block=True, timeout=settings.timeout)

    def close(self) -> None:
        self._pool.clear()

    def _post(self, body: dict[str, Any], parse: Callable[[Any], T]) -> T:
        stop_if_abandoned()
        try:
            sent = self._pool.urlopen(
                "POST", self._url, redirect=False, body=to_json(body), headers=self._headers, retries=False
            )
        except urllib3.exceptions.ReadTimeoutError:
            raise ServerError("no reply within --timeout") from None
        except urllib3.exceptions.HTTPError:
            raise ServerError("no connection") from None
        try:
            if sent.status != 200:
                raise self._refusal(sent.status, _problem(sent.data), None)
            return parse(self._without_error(json.loads(sent.data)))
        except MALFORMED:
            raise ServerError(UNFORMED) from None


def _pool(url: str, **options: Any) -> urllib3.PoolManager:
    """Go through the environment's HTTP proxy wherever the SDK would."""
    address, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(address.scheme) or proxies.get("all")
    if not proxy or address.hostname in LOOPBACK or proxy_bypass(address.netloc):
        return urllib3.PoolManager(**options)
    via = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    login = urllib3.make_headers(proxy_basic_auth=via.auth and unquote(via.auth))
    return urllib3.ProxyManager(via.url, proxy_headers=login, **options)


def _problem(data: bytes) -> object:
    try:
        body = json.loads(data)
    except ValueError:
        return data.decode(errors="replace")
    return body.get("error", body) if isinstance(body, dict) else body
