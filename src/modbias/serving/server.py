"""Starting and stopping the server."""

import socket
from contextlib import ExitStack
from dataclasses import replace
from importlib.util import find_spec
from threading import Lock, Thread
from typing import TYPE_CHECKING, Any, Self

from modbias.mitigations.wrapper import Mitigator
from modbias.models.auto import require_remote, resolve_model
from modbias.reporting.terminal import announce
from modbias.serving.access import Access, listen
from modbias.serving.backend import Backend
from modbias.serving.batcher import Batcher
from modbias.serving.config import ServeOptions
from modbias.serving.service import Service
from modbias.utils.config import command
from modbias.utils.errors import InputError

if TYPE_CHECKING:
    from fastapi import FastAPI

LAST_SECONDS = 10  # for the requests in progress, once it is told to stop
IDLE_SECONDS = 75  # longer than clients keep a connection, so that none is closed just as it is used


class Server:
    """A running server. It stops at the end of a `with` block, or on `close()`.

    Attributes:
        url: What a client takes as its base URL, such as http://127.0.0.1:8100/v1.
        model: The name under which the model is served.
    """

    def __init__(self, app: "FastAPI", listening: socket.socket, backend: Backend) -> None:
        import uvicorn

        host, port = listening.getsockname()[:2]
        self.url, self.model = f"http://{f'[{host}]' if ':' in host else host}:{port}/v1", backend.name
        # An access log would hold whatever a client puts in a URL.
        quiet: dict[str, Any] = {"log_config": None, "access_log": False, "server_header": False}
        waits: dict[str, Any] = {"timeout_graceful_shutdown": LAST_SECONDS, "timeout_keep_alive": IDLE_SECONDS}
        self._server = uvicorn.Server(uvicorn.Config(app, lifespan="off", ws="none", **quiet, **waits))
        self._backend = backend
        self._thread = Thread(target=self._server.run, args=([listening],), name="modbias-server", daemon=True)
        self._thread.start()

    def wait(self) -> None:
        """Block until the server is closed."""
        self._thread.join()

    def close(self) -> None:
        """Take no more requests, let those in progress end, and free the port."""
        self._server.should_exit = True
        self.wait()
        self._backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Serving {self.model} at {self.url}"


@command(ServeOptions)
def serve(options: ServeOptions) -> Server:
    """Serve a model with a fix applied, behind the OpenAI protocol. It returns once the server takes requests.

    `model` is as for `audit`. Wrong input raises `InputError`.
    """
    if missing := [name for name in ("fastapi", "urllib3", "uvicorn") if not find_spec(name)]:
        raise InputError(f"modbias serve needs {', '.join(missing)}. Run: pip install 'modbias[serve]'")
    from modbias.serving.app import create_app

    access = Access()
    with ExitStack() as on_failure:
        bound = on_failure.enter_context(access.bind(options.host, options.port))
        mitigator = _for_threads(Mitigator(options, [options.mitigate]))
        backend = _backend(options)
        on_failure.callback(backend.close)
        listen(bound)
        server = Server(create_app(Service(backend, mitigator, options), access), bound, backend)
        on_failure.pop_all()
    return server


def _backend(options: ServeOptions) -> Backend:
    if options.endpoint is not None:
        require_remote(options.model, options)
        from modbias.serving.proxy import Proxy

        return Proxy(options.model, options)
    spec = resolve_model(options.model, options.processor, replace(options, max_tokens=None))
    announce(f"Loading {spec.name}", options.progress and spec.loads_weights)
    return Batcher(spec.load(), options)


def _for_threads(mitigator: Mitigator) -> Mitigator:
    """Let one thread at a time use the text encoder, whose tokenizer has state."""
    if embed := mitigator.context.embed:
        lock = Lock()

        def in_turn(texts: Any) -> Any:
            with lock:
                return embed(texts)

        mitigator.context = mitigator.context._replace(embed=in_turn)
    return mitigator
