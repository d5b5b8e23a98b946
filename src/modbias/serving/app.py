"""The HTTP routes."""

import asyncio
import json
import time
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from threading import Event
from typing import Any

import anyio
from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from modbias.serving import limits, schema
from modbias.serving.access import Access
from modbias.serving.errors import Refusal
from modbias.serving.replies import events
from modbias.serving.service import Service, log

CLIENT_GONE = 499


def create_app(service: Service, access: Access) -> FastAPI:
    capacity, threads = limits.Capacity(), anyio.CapacityLimiter(limits.REQUESTS)
    card = {"id": service.backend.name, "object": "model", "created": int(time.time()), "owned_by": "modbias"}
    app = FastAPI(openapi_url=None, redirect_slashes=False)

    @app.get("/v1/models")
    async def models(request: Request) -> Response:
        access.check(request.headers)
        return _json({"object": "list", "data": [card]})

    @app.get("/v1/models/{name:path}")
    async def model(request: Request, name: str) -> Response:
        access.check(request.headers)
        service.require_model(name)
        return _json(card)

    @app.post("/v1/chat/completions")
    async def complete(request: Request) -> Response:
        access.check(request.headers)
        with capacity.admit() as reserve:
            body, gone = await _read_body(request, reserve), Event()
            watcher = asyncio.ensure_future(request.receive())  # after the body, only a disconnect can come
            watcher.add_done_callback(lambda _: gone.set())
            try:
                return await anyio.to_thread.run_sync(_answer, service, body, reserve, gone, limiter=threads)
            finally:
                watcher.cancel()

    @app.exception_handler(Refusal)
    async def refused(request: Request, refusal: Refusal) -> Response:
        return _error(refusal)

    @app.exception_handler(HTTPException)
    async def no_route(request: Request, error: HTTPException) -> Response:
        message = f"{error.detail}. This server has POST /v1/chat/completions and GET /v1/models."
        return _error(Refusal(message, status=error.status_code))

    return app


async def _read_body(request: Request, reserve: Callable[[int], None]) -> bytearray:
    # A page of another site can post text or a form unasked, but not JSON.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise Refusal("Send the body as JSON, with Content-Type: application/json.", status=415)
    limits.require_at_most(limits.BODY_BYTES, int(request.headers.get("content-length") or 0), "bytes")
    body = bytearray()
    try:
        async with asyncio.timeout(limits.BODY_SECONDS):
            async for chunk in request.stream():
                limits.require_at_most(limits.BODY_BYTES, len(body) + len(chunk), "bytes")
                reserve(limits.COPIES * len(chunk))
                body += chunk
    except TimeoutError:
        raise Refusal(f"The body did not arrive within {limits.BODY_SECONDS} seconds.", status=408) from None
    except ClientDisconnect:
        raise Refusal("The body was cut off.", status=CLIENT_GONE) from None
    return body


def _answer(service: Service, body: bytearray, reserve: Callable[[int], None], gone: Event) -> Response:
    try:
        request = schema.parse(body)
        reply = service.complete(request, reserve, gone)
    except Refusal as refusal:
        return _error(refusal)
    except CancelledError:
        return Response(status_code=CLIENT_GONE)
    except Exception:  # its text can hold a path or another client's words, so it stays in the log
        log.exception("A request failed.")
        return _error(Refusal("The model could not answer. The server's log says why.", status=500))
    if not request.stream:
        return _json(reply)
    stream = events(reply, bool(request.stream_options and request.stream_options.include_usage))
    return Response("".join(stream), media_type="text/event-stream")


def _error(refusal: Refusal) -> Response:
    return _json(refusal.body, refusal.status, refusal.headers)


def _json(fields: Mapping[str, Any], status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps(fields), status, headers, "application/json")
