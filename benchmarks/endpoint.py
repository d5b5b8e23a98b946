"""Run one audit locally and through a server that has the same model, and compare their time and their answers.

python benchmarks/endpoint.py DATA http://localhost:8000/v1
"""

import tempfile
import time
from collections.abc import Iterable, Iterator
from statistics import mean

import click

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


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("data")
@click.argument("endpoint")
@click.option("--model", "name", default=MODEL)
@click.option("--items", default=24)
@click.option("--concurrency", default=1, help="One request at a time keeps a CPU server's prefix cache warm.")
def main(data: str, endpoint: str, name: str, items: int, concurrency: int) -> None:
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


if __name__ == "__main__":
    main()
