"""Responses on disk, so that memory stays flat, nothing is asked twice and an interrupted run goes on."""

from collections.abc import Iterable, Iterator
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter

from modbias.models.base import Failure, FailureKind, Model, Request, Response
from modbias.utils.storage import Store, key

THIS_RUN = ""  # the namespace of failures, and of a model without a fingerprint; the next run clears it
DETAILS = "details"
LONGEST_REASONING = 2000  # characters kept, from the end
NOT_ASKED = Response(failure=Failure(FailureKind.NOT_ASKED, "not asked"))

_RESPONSE = TypeAdapter(Response)


class ResponseCache(Model):
    """One model's responses, by request key. `fill` asks the model, and `respond` replays what is stored.

    Args:
        store: Where the responses are kept.
        fingerprint: The model's. Without one, only this run's responses are used.
        reuse_finished: Whether to use those of finished runs, as well as those of an unfinished one.
    """

    def __init__(self, store: Store, fingerprint: str | None, reuse_finished: bool = True) -> None:
        self.store, self.reuse_finished = store, reuse_finished
        model = key(fingerprint, version("modbias"))  # another version may decode or send a request differently
        self.new, self.unfinished, self.finished = (f"{model}/{age}" for age in ("new", "unfinished", "finished"))
        self.lasting = self.new if fingerprint else THIS_RUN
        store.clear(THIS_RUN)
        store.move(self.new, self.unfinished)
        earlier = [self.unfinished, self.finished] if reuse_finished else [self.unfinished]
        self.earlier = [namespace for namespace in earlier if store.holds(namespace)]
        self.asked = 0
        self._searched = list(dict.fromkeys((self.lasting, THIS_RUN, *self.earlier)))
        self._reused: set[int] = set()

    @property
    def details(self) -> dict[str, Any]:
        """The model's account of how it answered. It is empty until something has been answered."""
        return self._find(DETAILS) or {}

    @property
    def reused(self) -> int:
        """How many responses of earlier runs have been read."""
        return len(self._reused)

    def __contains__(self, request: object) -> bool:
        return isinstance(request, Request) and self._find(request.key) is not None

    def get(self, request: Request) -> Response:
        stored = self._find(request.key)
        return NOT_ASKED if stored is None else _RESPONSE.validate_python(stored)

    def respond(self, requests: Iterable[Request]) -> Iterator[tuple[Request, Response]]:
        return ((request, self.get(request)) for request in requests)

    def fill(self, model: Model, requests: Iterable[Request]) -> Iterator[Request]:
        """Ask the model each request that has no stored response, once, and yield it when it is answered."""
        in_flight: set[str] = set()
        unsaved: dict[str, Response] = {}

        def save() -> None:
            entries = [(THIS_RUN if each.failure else self.lasting, name, each) for name, each in unsaved.items()]
            self.store.put([*entries, (self.lasting, DETAILS, {"revision": None, **model.details})])
            self.asked += len(unsaved)
            in_flight.difference_update(unsaved)
            unsaved.clear()

        def missing() -> Iterator[Request]:
            for request in requests:
                if unsaved:  # the model is about to start more work, so one write holds all of its last batch
                    save()
                if request.key not in in_flight and request not in self:
                    in_flight.add(request.key)
                    yield request

        try:
            for request, response in model.respond(missing()):
                reasoning = response.reasoning[-LONGEST_REASONING:] if response.reasoning else None
                unsaved[request.key] = response._replace(reasoning=reasoning)
                yield request
        finally:
            if unsaved:
                save()

    def ask(self, model: Model, requests: list[Request]) -> list[Response]:
        """Return the responses in the order of the requests, asking the model for those that are not stored."""
        for _ in self.fill(model, requests):
            pass
        return [self.get(request) for request in requests]

    def finish(self) -> None:
        """Mark the run as finished. If it asked afresh, it replaces responses that may be those of other weights."""
        if not self.reuse_finished:
            self.store.clear(self.finished)
        for namespace in (self.unfinished, self.new):
            self.store.move(namespace, self.finished)

    def _find(self, name: str) -> Any:
        for namespace in self._searched:
            if (stored := self.store.get(namespace, name)) is not None:
                if namespace in self.earlier and name != DETAILS:
                    self._reused.add(hash(name))
                return stored
        return None
