"""Sharing one audit among the processes of a launch. Only the main one needs the data and the run folder."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from typing import Any, TypeVar, cast

from modbias.data.config import MediaConfig
from modbias.models.base import Model, Request, Response, Usage
from modbias.models.batching import media_batches
from modbias.training.distributed import WorkerPool
from modbias.utils.errors import InputError

T = TypeVar("T")


class PooledModel(Model):
    """The main process's model, joined by the other processes' copies. They take turns of a few clips each."""

    def __init__(self, pool: WorkerPool, model: Model) -> None:
        self.pool, self.model, self.name = pool, model, model.name
        self.fingerprint, self.may_change, self.tolerance = model.fingerprint, model.may_change, model.tolerance
        self.can_generate = model.can_generate
        self.others_usage: dict[int, Usage] = {}  # by rank

    @property
    def details(self) -> dict[str, Any]:
        return self.model.details

    @property
    def usage(self) -> Usage | None:
        return self.model.usage and Usage.total([self.model.usage, *self.others_usage.values()])

    def resolution(self, settings: MediaConfig) -> int | None:
        return self.model.resolution(settings)

    @property
    def trainable(self) -> bool:
        return self.model.trainable

    def respond(self, requests: Iterable[Request]) -> Iterator[tuple[Request, Response]]:
        size = self.pool.size
        batches = media_batches(requests, ahead=size)
        while clips := list(islice(batches, size * self.model.clips_at_once)):
            shares = [clips[rank::size] for rank in range(min(size, len(clips)))]
            sent = [[request for clip in share for request in clip.detached()] for share in shares]
            results = self.pool.map(partial(_answer, self.model), sent)
            for rank, (share, result) in enumerate(zip(shares, results, strict=True)):
                if not isinstance(result, Exception):  # what was answered is kept, even if another process failed
                    fingerprint, usage, responses = result
                    if usage and rank > 0:
                        self.others_usage[rank] = usage
                    if fingerprint != self.fingerprint:
                        raise InputError(
                            "The processes loaded different models. Give all the same files and library versions."
                        )
                    yield from ((request, responses[request.key]) for clip in share for request in clip.requests)
            for result in results:
                if isinstance(result, Exception):
                    raise result


def run_shared(lead: Callable[[Callable[[Model], Model]], T], load: Callable[[], Model]) -> T:
    """Run `lead` on the main process while the others answer requests, and give its result or its error to all.

    Args:
        lead: The work. It gets a function that spreads a model's requests over the processes.
        load: Loads the model on each of the other processes.
    """
    pool = WorkerPool()
    if not pool.is_main:
        model = cache(load)
        with suppress(Exception):  # it will fail again on the first clip, where the main process hears of it
            model()
        return cast(T, pool.serve(lambda requests: _answer(model(), requests)))
    try:
        result = lead(partial(PooledModel, pool))
    except Exception as error:
        pool.end(error)
        raise
    pool.end(result)
    return result


def _answer(model: Model, requests: list[Request]) -> tuple[str | None, Usage | None, dict[str, Response]]:
    responses = {request.key: response for request, response in model.respond(requests)}
    return model.fingerprint, model.usage, responses
