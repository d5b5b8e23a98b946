"""Replies by query, kept on disk so that memory stays flat and an interrupted run loses one visit at most."""

from collections.abc import Mapping
from typing import Any

from modbias.protocol.judgements import Reply
from modbias.storage import Store

UNREADABLE = "unreadable answer"
# Failures, and the replies of a scorer without a fingerprint, go on this shelf, which the next run clears.
THIS_RUN = ""
DETAILS = "details"


class Answers:
    def __init__(self, store: Store, fingerprint: str | None) -> None:
        self.store = store
        self.shelf = fingerprint or THIS_RUN
        store.clear(THIS_RUN)

    def get(self, query: str) -> Any:
        """The reply, or None if the query has not been asked."""
        return self.store.get(self.shelf, query) or self.store.get(THIS_RUN, query)

    def add(self, replies: Mapping[str, Reply], details: Mapping[str, Any]) -> None:
        """Store replies, with the scorer's account of how it answered."""
        entries = [(THIS_RUN if is_failure(reply) else self.shelf, query, reply) for query, reply in replies.items()]
        self.store.put([*entries, (self.shelf, DETAILS, {"revision": None, **details})])

    @property
    def details(self) -> dict[str, Any]:
        """Empty until something has been answered."""
        return self.get(DETAILS) or {}


def is_failure(reply: Reply) -> bool:
    return isinstance(reply, str) and not reply.startswith(UNREADABLE)
