"""A stand-in for a server with any number of slots: it takes a fixed time, answers "A", and keeps count."""

import json
import multiprocessing
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing.connection import Connection
from threading import Lock, Thread

PICTURE_TOKENS = 256
PICTURE = re.compile(rb"data:image/")


@dataclass
class Traffic:
    """What the server has seen."""

    starts: list[float] = field(default_factory=list)  # of the requests that it answered
    refused: int = 0
    received: int = 0  # bytes


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, delay: float, rate: float | None) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.delay, self.rate, self.traffic, self.lock = delay, rate, Traffic(), Lock()
        self.allowance, self.filled = rate or 0.0, time.monotonic()

    def admits(self) -> bool:
        """Take a token from a bucket that holds a second's requests."""
        if not self.rate:
            return True
        with self.lock:
            now = time.monotonic()
            self.allowance, self.filled = min(self.rate, self.allowance + (now - self.filled) * self.rate), now
            admitted = self.allowance >= 1
            self.allowance -= admitted
            self.traffic.refused += not admitted
            return admitted


class Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self) -> None:
        started = time.monotonic()
        body = self.rfile.read(int(self.headers["content-length"]))
        if not self.server.admits():
            return self.reply(429, {"error": {"message": "Too many requests"}})
        # Parsing megabytes of JSON would take the processor from the client.
        pictures = [body.index(b'"', found.start()) - found.start() for found in PICTURE.finditer(body)]
        usage = {"prompt_tokens": (len(body) - sum(pictures)) // 4 + PICTURE_TOKENS * len(pictures)}
        with self.server.lock:
            self.server.traffic.starts.append(started)
            self.server.traffic.received += len(body)
        time.sleep(max(0, started + self.server.delay - time.monotonic()))
        return self.reply(200, {"choices": [{"message": {"content": "A"}, "finish_reason": "stop"}], "usage": usage})

    def reply(self, status: int, fields: dict[str, object]) -> None:
        body = json.dumps(fields).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def slow_server(delay: float, rate: float | None) -> Iterator[tuple[str, Traffic]]:
    """Run it in a process of its own. Give its address, and its traffic, which is filled in at the end."""
    context, traffic = multiprocessing.get_context("spawn"), Traffic()
    ours, theirs = context.Pipe()
    context.Process(target=_serve, args=(theirs, delay, rate), daemon=True).start()
    yield f"http://127.0.0.1:{ours.recv()}/v1", traffic
    ours.send("stop")
    vars(traffic).update(vars(ours.recv()))


def _serve(parent: Connection, delay: float, rate: float | None) -> None:
    server = Server(delay, rate)
    Thread(target=server.serve_forever, daemon=True).start()
    parent.send(server.server_port)
    parent.recv()
    parent.send(server.traffic)
