"""What `modbias serve` adds to a request as a proxy, beside direct calls to the same stand-in server.

    python benchmarks/serve.py [--rate 40] [--seconds 10]

Requests with a photo-sized JPEG arrive at random times, whether or not earlier ones have ended. Direct and proxied
rounds take turns, and share their arrival times. The stand-in, the proxy and the load each have a process.
"""

import argparse
import base64
import io
import json
import multiprocessing
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from multiprocessing.connection import Connection
from queue import LifoQueue
from urllib.parse import urlsplit

import numpy as np
from measuring import peak_bytes
from PIL import Image
from slow_server import slow_server

DELAY = 0.25  # seconds that the stand-in takes
ROUNDS = 3
CONNECTIONS = 128
SETUPS = {"--no-explain": {"explain": False}, "default": {}}


def request_body() -> bytes:
    noise = np.random.default_rng(0).integers(0, 256, (120, 160, 3), dtype=np.uint8)
    Image.fromarray(noise).resize((640, 480)).save(file := io.BytesIO(), "JPEG", quality=75)
    url = f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
    parts = [
        {"type": "image_url", "image_url": {"url": url}},
        {"type": "text", "text": "A dog sleeps on a red sofa.", "untrusted": True},
        {"type": "text", "text": "What animal is this?"},
    ]
    return json.dumps({"model": "stand-in", "messages": [{"role": "user", "content": parts}]}).encode()


def latencies(url: str, body: bytes, arrivals: list[float]) -> list[float]:
    """Send a request at each time, and return the milliseconds from that time to the end of its reply."""
    idle: LifoQueue[HTTPConnection] = LifoQueue()
    for _ in range(CONNECTIONS):
        idle.put(HTTPConnection(urlsplit(url).netloc))

    def send(due: float) -> float:
        connection = idle.get()
        connection.request("POST", "/v1/chat/completions", body, {"content-type": "application/json"})
        response = connection.getresponse()
        reply, ended = response.read(), time.perf_counter()
        assert response.status == 200, reply
        idle.put(connection)
        return 1000 * (ended - due)

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        start, sent = time.perf_counter(), []
        for arrival in arrivals:
            time.sleep(max(0, start + arrival - time.perf_counter()))
            sent.append(pool.submit(send, start + arrival))
    for connection in idle.queue:
        connection.close()
    return [each.result() for each in sent]


def run_proxy(parent: Connection, endpoint: str, options: dict[str, object]) -> None:
    import modbias

    with modbias.serve(model="stand-in", endpoint=endpoint, port=0, **options) as server:
        parent.send(server.url)
        while parent.recv():
            parent.send((time.process_time(), peak_bytes()))


def measure(endpoint: str, options: dict[str, object], rate: float, seconds: float) -> list[str]:
    context, body, draws = multiprocessing.get_context("spawn"), request_body(), np.random.default_rng(0)
    ours, theirs = context.Pipe()
    (process := context.Process(target=run_proxy, args=(theirs, endpoint, options), daemon=True)).start()
    url, direct, proxied, used = ours.recv(), [], [], []
    for _ in range(1 + ROUNDS):  # the first only warms up
        arrivals = sorted(draws.uniform(0, seconds, round(rate * seconds)))
        direct.append(latencies(endpoint, body, arrivals))
        proxied.append(latencies(url, body, arrivals))
        ours.send(True)
        used.append(ours.recv())
    ours.send(False)
    process.join()
    plain, through = np.concatenate(direct[1:]), np.concatenate(proxied[1:])
    added = (np.percentile(through, share) - np.percentile(plain, share) for share in (50, 95, 99))
    processor = 1000 * (used[-1][0] - used[0][0]) / len(through)
    figures = (statistics.median(plain), statistics.median(through), *added, processor)
    return [*(f"{each:.1f}" for each in figures), " to ".join(f"{used[n][1] / 1e6:.0f}" for n in (0, -1))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rate", type=float, default=40, help="requests a second")
    parser.add_argument("--seconds", type=float, default=10, help="the length of a round")
    arguments = parser.parse_args()
    print(f"{arguments.rate:g} requests a second, of {len(request_body()) / 1000:.0f} kB. Times are in ms.\n")
    print("| Proxy | Direct, median | Proxied | Added, median | p95 | p99 | Processor time | Peak MB, first to last |")
    print("| --- " * 8 + "|")
    with slow_server(DELAY, None) as (endpoint, _):
        for name, options in SETUPS.items():
            print(f"| {name} | {' | '.join(measure(endpoint, options, arguments.rate, arguments.seconds))} |")


if __name__ == "__main__":
    main()
