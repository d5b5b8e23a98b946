"""Replies by query, kept on disk so that memory stays flat and an interrupted run loses one visit at most."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from modbias.models.base import Reply
from modbias.utils.storage import Store, key

UNREADABLE = "unreadable answer"
# Failures, and the replies of a scorer without a fingerprint, go on this shelf, which the next run clears.
THIS_RUN = ""
DETAILS = "details"


class ResponseCache:
    """One model's replies: those of this run, of an unfinished run and, if `reuses_finished`, of finished ones."""

    def __init__(self, store: Store, fingerprint: str | None, reuses_finished: bool = True) -> None:
        self.store, self.reuses_finished = store, reuses_finished
        model = key(fingerprint, version("modbias"))  # another version may read a reply in words differently
        self.new, self.unfinished, self.finished = (f"{model}/{age}" for age in ("new", "unfinished", "finished"))
        self.lasting = self.new if fingerprint else THIS_RUN
        store.clear(THIS_RUN)
        store.move(self.new, self.unfinished)
        earlier = [self.unfinished, self.finished] if reuses_finished else [self.unfinished]
        self.earlier = [shelf for shelf in earlier if store.holds(shelf)]
        self._searched = list(dict.fromkeys((self.lasting, THIS_RUN, *self.earlier)))
        self._reused: set[int] = set()

    def get(self, query: str) -> Any:
        """The reply, or None if the query has not been asked."""
        for shelf in self._searched:
            if (reply := self.store.get(shelf, query)) is not None:
                if shelf in self.earlier and query != DETAILS:
                    self._reused.add(hash(query))
                return reply
        return None

    def add(self, replies: Mapping[str, Reply], details: Mapping[str, Any]) -> None:
        """Store replies, with the scorer's account of how it answered."""
        entries = [(THIS_RUN if is_failure(reply) else self.lasting, query, reply) for query, reply in replies.items()]
        self.store.put([*entries, (self.lasting, DETAILS, {"revision": None, **details})])

    def finish(self) -> None:
        """A run that asked afresh replaces the finished replies, which may be those of other weights."""
        if not self.reuses_finished:
            self.store.clear(self.finished)
        for shelf in (self.unfinished, self.new):
            self.store.move(shelf, self.finished)

    @property
    def details(self) -> dict[str, Any]:
        """Empty until something has been answered."""
        return self.get(DETAILS) or {}

    @property
    def reused(self) -> int:
        """How many replies of earlier runs have been read."""
        return len(self._reused)


def is_failure(reply: Reply) -> bool:
    """Whether the next run should ask again. Only words that name no option are the model's own answer."""
    return isinstance(reply, str) and not reply.startswith(f"{UNREADABLE} ")
