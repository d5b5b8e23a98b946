"""What answers the requests of all clients."""

from abc import ABC, abstractmethod
from threading import Event
from typing import NamedTuple

from modbias.models.base import Request, Response

Answered = tuple[Request, Response]


class Caller(NamedTuple):
    """What a back end knows of the HTTP request that it works for."""

    gone: Event  # set once nobody waits for the answer
    check_pictures: bool = False


class Backend(ABC):
    """A model that many threads may ask at once."""

    name: str
    is_local: bool
    can_generate = True
    resolution: int | None = None  # as `Model.resolution` gives it

    @abstractmethod
    def respond(self, requests: list[Request], caller: Caller) -> list[Answered]:
        """Answer one caller's distinct requests. Raises `CancelledError` if it has gone before they are begun."""

    @abstractmethod
    def close(self) -> None: ...
