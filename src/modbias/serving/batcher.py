"""One thread that runs a local model, on the requests of all who are waiting."""

from collections.abc import Iterator
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass, field
from queue import SimpleQueue
from threading import Thread

from modbias.data.config import MediaConfig
from modbias.models.base import Model, Request, Response
from modbias.serving.backend import Answered, Backend, Caller
from modbias.utils.redaction import redact_model_path


@dataclass
class _Job:
    requests: list[Request]
    caller: Caller
    responses: dict[str, Response] = field(default_factory=dict)
    done: Future[list[Answered]] = field(default_factory=Future)

    def take(self, key: str, response: Response) -> None:
        self.responses[key] = response
        if len(self.responses) == len(self.requests):
            self.done.set_result([(request, self.responses[request.key]) for request in self.requests])


class Batcher(Backend):
    """Whatever arrives while the model works forms its next batch, so a lone request waits for nothing."""

    is_local = True

    def __init__(self, model: Model, settings: MediaConfig) -> None:
        self.model, self.name, self.can_generate = model, redact_model_path(model.name), model.can_generate
        self.resolution, self._restore = model.resolution(settings), model.warm_up()
        self._waiting: SimpleQueue[_Job | None] = SimpleQueue()
        self._thread = Thread(target=self._work, name="modbias-model", daemon=True)
        self._thread.start()

    def respond(self, requests: list[Request], caller: Caller) -> list[Answered]:
        job = _Job(requests, caller)
        self._waiting.put(job)
        return job.done.result()

    def close(self) -> None:
        self._waiting.put(None)
        self._thread.join()

    def _work(self) -> None:
        while self._next_batch():
            pass

    def _next_batch(self) -> bool:
        waiting = [self._waiting.get()]
        while not self._waiting.empty():
            waiting.append(self._waiting.get())
        self._run([job for job in waiting if job])
        return all(waiting)

    def _run(self, jobs: list[_Job]) -> None:
        """If a batch fails, run its jobs apart, so that only the one at fault fails."""
        try:
            self._answer(jobs)
        except Exception as error:
            if len(jobs) == 1:
                if not jobs[0].done.done():
                    jobs[0].done.set_exception(error)
                return
        else:
            return
        finally:
            self._restore()
        for job in jobs:  # out here the error has gone, and with it the tensors that it held
            if not job.done.done():
                job.responses.clear()
                self._run([job])

    def _answer(self, jobs: list[_Job]) -> None:
        owners: dict[int, _Job] = {}

        def requests() -> Iterator[Request]:
            for job in jobs:
                if job.caller.gone.is_set():
                    job.done.set_exception(CancelledError())
                    continue
                for request in job.requests:
                    owners[id(request)] = job
                    yield request

        for request, response in self.model.respond(requests()):
            owners[id(request)].take(request.key, response)
        if not all(job.done.done() for job in jobs):
            raise RuntimeError("the model left a request unanswered")
