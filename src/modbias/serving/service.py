"""Answering one request with the fix. Nothing here outlives that request."""

import copy
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from threading import Event
from typing import Any

from modbias.data.media.frames import Media, Shape
from modbias.data.media.transforms import MediaRef
from modbias.evaluation.choices import name_of
from modbias.mitigations.variants import PLAIN
from modbias.mitigations.wrapper import Mitigator, Question
from modbias.models.base import Model, Request
from modbias.models.endpoint import preflight
from modbias.serving import limits
from modbias.serving.backend import Answered, Backend, Caller
from modbias.serving.config import ServeOptions
from modbias.serving.errors import Refusal
from modbias.serving.messages import Asked, read_messages
from modbias.serving.pictures import BYTES_A_PIXEL, read_media
from modbias.serving.replies import completion
from modbias.serving.schema import ChatRequest, Extension

ANY_MODEL = "modbias"  # stands for whichever model is served

log = logging.getLogger("modbias.serve")


class _Session(Model):
    """The shared back end as one request sees it: with that request's limit, and a record of its own responses."""

    def __init__(self, backend: Backend, caller: Caller, max_tokens: int | None) -> None:
        self.backend, self.caller, self.max_tokens = backend, caller, max_tokens
        self.answered: list[Answered] = []

    def respond(self, requests: Iterable[Request]) -> Iterator[Answered]:
        originals = {
            each if each.prompt.options else replace(each, max_tokens=self.max_tokens): each for each in requests
        }
        answered = self.backend.respond(list(originals), self.caller) if originals else []
        self.answered += answered
        return ((originals[request], response) for request, response in answered)


class Service:
    def __init__(self, backend: Backend, mitigator: Mitigator, options: ServeOptions) -> None:
        self.backend, self.mitigator, self.options = backend, mitigator, options
        self.variant = name_of(options.mitigate)
        self._has_warned = False

    def require_model(self, name: str | None) -> None:
        if name and name not in (ANY_MODEL, self.backend.name, str(self.options.model)):
            message = f"The model {name!r:.80} is not served here. Ask for {self.backend.name!r} or {ANY_MODEL!r}."
            raise Refusal(message, "model", 404, "model_not_found")

    def complete(self, request: ChatRequest, reserve: Callable[[int], None], gone: Event) -> dict[str, Any]:
        """Return the chat completion. `reserve` is told what memory it takes, and `gone` says that nobody waits."""
        self.require_model(request.model)
        asked = read_messages(request, self.options.own_template)
        if not asked.options:
            self._require_words(request)
        question = self._question(asked, request.modbias, reserve)
        if asked.urls and not asked.caption and not _is_from_an_audit(request, asked):
            self._warn_unmarked()
        session = _Session(self.backend, Caller(gone, request.modbias.check_pictures), self._max_tokens(request))
        (answer,) = self._mitigator(request.modbias).answer(session, [question])
        return completion(request, self.backend, question, answer, session.answered)

    def _require_words(self, request: ChatRequest) -> None:
        """Refuse a question without options that cannot be answered as it asks."""
        variant, is_local = self.mitigator.variants[self.variant], self.backend.is_local
        obstacles = {
            "Log-probabilities are given for the letters of options only": request.logprobs,
            "This model only picks among options": not self.backend.can_generate,
            f"The fix {self.variant} combines the probabilities of options": variant.needs_options,
            f"The fix {self.variant} cannot steer an endpoint's words": variant.contrasts and not is_local,
        }
        if reason := next(filter(obstacles.get, obstacles), None):
            param = "logprobs" if request.logprobs else "modbias.options"
            raise Refusal(f"{reason}, and this question has no options. Give them in modbias.options.", param)

    def _question(self, asked: Asked, own: Extension, reserve: Callable[[int], None]) -> Question:
        media = read_media(asked.urls, self.options.media_loader, reserve, self.backend.is_local)
        return Question(
            media=media.blank() if own.is_grey else media,
            caption=asked.caption,
            text=asked.question,
            options=asked.options,
            variant=self.variant,
            explain=self.options.explain if own.explain is None else own.explain,
            caption_media=self._grey(Shape(*own.grey), reserve) if own.grey else None,
            template=asked.template,
            is_video=own.is_video,
        )

    def _grey(self, shape: Shape, reserve: Callable[[int], None]) -> MediaRef:
        limits.require_at_most(limits.PIXELS, pixels := shape.frames * shape.width * shape.height, "pixels")
        side = self.options.media_loader.max_side
        if self.backend.is_local and side and max(shape.width, shape.height) > side:
            raise Refusal(f"Grey of over {side:,} pixels a side needs a server with --full-resolution.", "modbias.grey")
        reserve(BYTES_A_PIXEL * pixels)
        return MediaRef("", shape, lambda: Media.grey(shape))

    def _mitigator(self, own: Extension) -> Mitigator:
        """Copy the server's, with the orders and the further wording that an audit asks for."""
        mitigator, added = copy.copy(self.mitigator), own.wording
        served = mitigator.variants[self.variant].about(own.is_video)
        variant = replace(
            served,
            instruction="\n".join(filter(None, (served.instruction, added.instruction))),
            prefix="\n".join(filter(None, (served.prefix, added.prefix))),
            caption_first=served.caption_first or added.caption_first,
            for_pictures="",
        )
        mitigator.variants = mitigator.variants | {self.variant: variant}
        mitigator.orders = mitigator.orders or own.orders
        return mitigator

    def _max_tokens(self, request: ChatRequest) -> int | None:
        asked = request.max_completion_tokens or request.max_tokens
        if self.backend.is_local:
            return min(asked, self.options.max_tokens or limits.LOCAL_TOKENS) if asked else self.options.max_tokens
        return asked and min(asked, self.options.max_tokens or asked)  # without one, the endpoint's budget applies

    def _warn_unmarked(self) -> None:
        if self.variant != PLAIN and not self._has_warned:
            self._has_warned = True
            log.warning('A request marked no text "untrusted": true, so the fix took all of its text on trust.')


def _is_from_an_audit(request: ChatRequest, asked: Asked) -> bool:
    return request.modbias.orders is not None or (asked.question, asked.options) == preflight.ASKED
