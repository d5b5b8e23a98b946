"""Loopback servers in the OpenAI format: a real one, and one that only looks and shows faults on demand."""

import base64
import io
import json
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event

from PIL import Image

from modbias import Media
from tests.colours import seen


@dataclass
class Request:
    number: int
    headers: dict
    body: dict
    pictures: list
    text: str
    path: str = ""
    files: tuple = ()  # the pictures as they were sent

    @property
    def system(self):
        return "".join(message["content"] for message in self.body["messages"] if message["role"] == "system")

    @property
    def budget(self):
        return self.body.get("max_tokens") or self.body["max_completion_tokens"]


class MockServer(ThreadingHTTPServer):
    """`fault` may change a request before it is answered, or return a status and a body in place of the answer."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.fault = lambda request: None
        self.edit = lambda request, reply: None
        self.sense = seen
        self.closing = Event()

    def handle_error(self, request, client_address):
        pass  # a client that timed out has hung up

    def answer(self, request):
        colour = request.pictures and self.sense(Media(tuple(request.pictures)), None)
        letter = {option: x for x, option in re.findall(r"^([A-Z])\. (.*)", request.text, re.MULTILINE)}.get(
            colour or "", "A"
        )
        top = [(letter, -0.5), (f" {letter}", -1.5), ("The", -2), ("Z", -9999)]
        logprobs = {"content": [{"token": letter, "top_logprobs": [{"token": t, "logprob": p} for t, p in top]}]}
        choice = {
            "message": {"content": letter if request.body.get("logprobs") else f"The answer is {letter}."},
            "logprobs": logprobs if request.body.get("logprobs") else None,
            "finish_reason": "stop",
        }
        usage = {"prompt_tokens": len(request.system + request.text) // 4 + 64 * len(request.pictures)}
        reply = {"model": "mock-1", "choices": [choice], "usage": usage}
        self.edit(request, reply)
        return 200, reply


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200, {"data": [{"id": "mock"}]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        content = body["messages"][-1]["content"]
        parts = [{"text": content}] if isinstance(content, str) else content
        files = [base64.b64decode(part["image_url"]["url"].split(",")[1]) for part in parts if "image_url" in part]
        headers = {name.lower(): value for name, value in self.headers.items()}
        pictures = [Image.open(io.BytesIO(file)) for file in files]
        request = Request(len(self.server.requests), headers, body, pictures, parts[-1]["text"], self.path, files)
        self.server.requests.append(request)
        self.reply(*self.server.fault(request) or self.server.answer(request))

    def reply(self, status, body, headers=()):
        self.send_response(status)
        for name, value in ({"content-type": "application/json", "retry-after-ms": "1"} | dict(headers)).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@contextmanager
def transformers_serve(model, folder, *flags):
    """Run `transformers serve`, with its log in `folder`, and yield its address."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", str(model), "--host", "127.0.0.1"]
    command += ["--port", str(port), "--device", "cpu", *flags]
    with (folder / "server.log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            while not _is_listening(port):
                assert process.poll() is None, (folder / "server.log").read_text()
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
