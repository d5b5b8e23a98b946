"""The model interface: a stream of requests goes in, and their responses come out in any order."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from modbias.data.config import MediaConfig
from modbias.data.media.frames import Shape
from modbias.data.media.transforms import MediaRef
from modbias.models.prompts import Prompt, Template, Wording
from modbias.utils.errors import first_line
from modbias.utils.storage import key

REPLY_TOKENS = 128  # the longest reply of a local model, unless a request names its own limit
ELLIPSIS = " …"  # ends a reply that was cut short
NO_BIAS = "--mitigate attention-bias needs a local transformers model that runs on the tree engine. Use verify instead."


class PromptSource(NamedTuple):
    """What a prompt was written from, besides its caption. With it, `modbias serve` can ask the same with a fix."""

    question: str
    options: tuple[str, ...]  # in their first order
    orders: int
    wording: Wording
    template: Template
    is_video: bool
    grey: Shape | None  # to show the caption alone with, if not the media's own shape


@dataclass(frozen=True, slots=True)
class Request:
    """One prompt about some media. If the prompt has no options, the model answers in words."""

    media: MediaRef
    prompt: Prompt
    contrast: float = 0.0  # for an answer in words: the weight of contrastive decoding against grey
    max_tokens: int | None = None  # for an answer in words: where it is cut short
    attention_bias: float = 0.0  # added to the attention logits of the media, and taken from those of the caption
    source: PromptSource | None = field(default=None, compare=False)
    key: str = field(init=False, compare=False)  # equal for equal pixels and words

    def __post_init__(self) -> None:
        words = self.prompt.system, self.prompt.prefix, self.prompt.text
        rare = [self.max_tokens, self.attention_bias] if self.max_tokens or self.attention_bias else []
        object.__setattr__(self, "key", key(self.media.key, *words, self.contrast, *rare))


class FailureKind(StrEnum):
    MEDIA = "media"  # it could not be decoded
    REFUSED = "refused"  # by the model, its processor or its server
    TRUNCATED = "truncated"  # the reply ran out of tokens
    EMPTY = "empty"  # the reply held no answer at all
    NOT_ASKED = "not asked"


class Failure(NamedTuple):
    """Why a request has no answer. The next run asks it again."""

    kind: FailureKind
    message: str


class Usage(NamedTuple):
    prompt_tokens: int
    completion_tokens: int

    @classmethod
    def total(cls, usages: Iterable["Usage"]) -> "Usage":
        return cls(*map(sum, zip(cls(0, 0), *usages, strict=True)))


class Response(NamedTuple):
    """What a model gave for one request. A field is None where its back end has nothing to say."""

    text: str | None = None
    reasoning: str | None = None
    probs: list[float] | None = None  # of each option's letter; they may sum to less than 1
    usage: Usage | None = None
    failure: Failure | None = None
    was_cut: bool = False  # whether `text` reached its limit

    @classmethod
    def in_words(cls, text: str, usage: Usage, was_cut: bool) -> "Response":
        return cls(text=text + ELLIPSIS * was_cut, usage=usage, was_cut=was_cut)

    @classmethod
    def failed(cls, error: Exception | str, kind: FailureKind = FailureKind.REFUSED) -> "Response":
        return cls(failure=Failure(kind, f"request failed: {first_line(error)}"))


NO_ANSWER = Response(failure=Failure(FailureKind.EMPTY, "unreadable answer"))


class Model(ABC):
    """Anything that answers requests: a back end, or a wrapper around one."""

    name = ""
    fingerprint: str | None = None  # changes whenever the responses could; without one, none is reused
    may_change = False  # whether other weights could answer under the same fingerprint
    tolerance: float | None = None  # if set, stored responses are reused only after a spot check
    can_generate = True  # whether it answers in words too

    @abstractmethod
    def respond(self, requests: Iterable[Request]) -> Iterator[tuple[Request, Response]]:
        """Yield each request with its response, in any order. Requests about one clip should come together.

        Raises:
            ModelError: The model has stopped working. A request that fails alone gets a `failure` instead.
        """

    def warm_up(self) -> Callable[[], None]:
        """Choose its shortcuts on an ordinary question. Return what restores them after an odd one has cost some."""
        return lambda: None

    def resolution(self, settings: MediaConfig) -> int | None:
        """Return the side, in pixels, to which it shrinks a picture. None if that is unknown, or if it does not."""
        return None

    @property
    def clips_at_once(self) -> int:
        """How many clips it should be given together, to be kept busy."""
        return 1

    @property
    def details(self) -> dict[str, Any]:
        """How the model has answered so far, for a run's record."""
        return {}

    @property
    def usage(self) -> Usage | None:
        """The tokens that a server has counted so far, for checks and repeated requests too. None without a server."""
        return None

    @property
    def trainable(self) -> bool:
        """Whether `modbias train` would take the model."""
        return False
