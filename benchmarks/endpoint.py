"""Measure how busy an audit keeps a server, or compare a real server with the same model run locally.

Without an address, a stand-in server takes --delay seconds for each request:

python benchmarks/endpoint.py DATA

With one, the audit runs through it and then locally, and their time and answers are compared:

python benchmarks/endpoint.py DATA http://localhost:8000/v1
"""

import tempfile
import time
from collections.abc import Iterable, Iterator
from statistics import mean

import click
from slow_server import slow_server

import modbias
from modbias.evaluation.config import AuditConfig
from modbias.mitigations.wrapper import option_probs
from modbias.models.auto import resolve_model
from modbias.models.base import Model, Request, Response
from modbias.models.config import MODEL


class RecordingModel(Model):
    """Notes the top letter of each request that a model answers."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.letters: dict[str, int | None] = {}

    def respond(self, requests: Iterable[Request]) -> Iterator[tuple[Request, Response]]:
        for request, response in self.model.respond(requests):
            probs = option_probs(request, response)
            self.letters[request.key] = probs.index(max(probs)) if probs else None
            yield request, response


def measure_traffic(data: str, items: int, concurrency: int, delay: float, rate: float | None) -> None:
    with slow_server(delay, rate) as (url, traffic), tempfile.TemporaryDirectory() as out:
        started = time.process_time()
        result = modbias.audit(
            data, model="any", endpoint=url, concurrency=concurrency, out=out, limit=items, choices=4
        )
        processor, items = time.process_time() - started, result.plain.n
    starts = sorted(traffic.starts)

    def in_flight(first: int) -> float:
        return (len(starts) - first) * delay / (starts[-1] + delay - starts[first])

    print(f"{items} items, {len(starts):,} requests in {starts[-1] + delay - starts[0]:.1f} s")
    print(
        f"in flight, on average: {in_flight(0):.1f} of {concurrency}, with the tests of the server and the first item"
    )
    spans = enumerate(zip(starts, starts[concurrency - 1 :], strict=False))
    if (full := next((index for index, (first, last) in spans if last - first < delay), None)) is not None:
        print(f"from when all are first in flight: {in_flight(full):.1f}")
    print(f"an item: {traffic.received / items / 1e6:.2f} MB sent, {1000 * processor / items:.0f} ms of processor time")
    if rate:
        print(f"{in_flight(0) / delay:.1f} requests a second of {rate:g} allowed; {traffic.refused} more got a 429")


def compare_with_local(data: str, endpoint: str, name: str, items: int, concurrency: int) -> None:
    def audit(settings: AuditConfig) -> tuple[RecordingModel, float]:
        recording = RecordingModel(resolve_model(name, None, settings).load())
        with tempfile.TemporaryDirectory() as out:
            started = time.perf_counter()
            modbias.audit(data, model=recording, out=out, limit=items, choices=4)
            return recording, time.perf_counter() - started

    served, served_seconds = audit(AuditConfig(endpoint=endpoint, concurrency=concurrency))
    local, local_seconds = audit(AuditConfig())
    same = [served.letters[query] == letter for query, letter in local.letters.items()]
    print(f"{items} items, {len(same)} queries; the server's answers came from {served.model.details['answers_from']}")
    print(f"same top letter: {sum(same)} ({mean(same):.1%}); unanswered: {list(served.letters.values()).count(None)}")
    print(f"server {served_seconds:.0f} s, local {local_seconds:.0f} s: {served_seconds / local_seconds:.2f} times")


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("data")
@click.argument("endpoint", required=False)
@click.option("--model", "name", default=MODEL)
@click.option("--items", type=int, show_default="400, or 24 with an address")
@click.option("--concurrency", type=int, show_default="64, or 1 with an address, to keep a CPU server's cache warm")
@click.option("--delay", default=0.5, help="The stand-in's seconds for a request.")
@click.option("--rate", type=float, help="The requests a second above which the stand-in answers 429.")
def main(
    data: str,
    endpoint: str | None,
    name: str,
    items: int | None,
    concurrency: int | None,
    delay: float,
    rate: float | None,
) -> None:
    if endpoint:
        compare_with_local(data, endpoint, name, items or 24, concurrency or 1)
    else:
        measure_traffic(data, items or 400, concurrency or 64, delay, rate)


if __name__ == "__main__":
    main()
