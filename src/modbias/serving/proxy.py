"""An endpoint as the back end. Its pictures are passed on undecoded, and its threads last as long as the server."""

import copy
from collections.abc import Callable
from functools import partial
from multiprocessing.pool import ThreadPool
from typing import Any, TypeVar

from modbias.data.splits import group_by
from modbias.models.base import Request, Response, Usage
from modbias.models.config import InferenceConfig
from modbias.models.endpoint import arrival
from modbias.models.endpoint.budget import TokenBudget
from modbias.models.endpoint.client import BAD_REQUEST, RATE_LIMITED, RequestParams, ServerError
from modbias.models.endpoint.completions import Completion
from modbias.models.endpoint.model import EndpointModel, Reply
from modbias.models.endpoint.pictures import data_url, grey_url
from modbias.models.endpoint.pool import Task, abandoned_with
from modbias.models.prompts import Prompt
from modbias.serving.backend import Answered, Backend, Caller
from modbias.serving.errors import Refusal
from modbias.serving.forwarder import Forwarder
from modbias.serving.pictures import Pictures

T = TypeVar("T")

SHORT_PROMPT = 2000  # bytes. Beside one picture, so few cannot push it out of a context.


class Upstream(EndpointModel):
    """An endpoint that stays in use after an outage, and that keeps to each request's own limit."""

    def tasks(self, requests: list[Request], check_pictures: bool) -> list[Task[Any, Answered]]:
        tasks: list[Task[Any, Answered]] = []
        for alike in group_by(requests, lambda request: request.media.key).values():
            pictures, longest = _urls(alike[0]), max(arrival.length(request.prompt) for request in alike)
            if pictures and (check_pictures or longest > SHORT_PROMPT or len(pictures) > 1):
                tasks.append(self._checked_task(pictures, alike))
            else:
                tasks += [self._unchecked_task(pictures, request) for request in alike]
        return tasks

    def _ask(self, pictures: list[str], request: Request) -> Reply:
        if not request.max_tokens or request.prompt.options:
            return super()._ask(pictures, request)
        params = self.params.without_logprobs()
        send = partial(self.client.complete, self.name, request.prompt, pictures, params, request.max_tokens)
        return self._unless_down(send)

    def _attempt(self, budget: TokenBudget, params: RequestParams, pictures: list[str], prompt: Prompt) -> Reply:
        """Spend a copy of the budget, so that what one client's prompt did to it costs the next nothing."""
        return super()._attempt(copy.copy(budget), params, pictures, prompt)

    def _unless_down(self, send: Callable[[], T]) -> T | ServerError:
        """Return the reply, or the endpoint's objection to this request. No other failure is the client's fault."""
        try:
            return send()
        except ServerError as error:
            if error.status in BAD_REQUEST:
                return error
            status = RATE_LIMITED if error.status == RATE_LIMITED else 502
            raise Refusal(f"The endpoint behind this server failed: {error}.", status=status) from None

    def _response(self, reply: Reply, request: Request) -> Response:
        if isinstance(reply, Completion) and reply.was_cut and request.max_tokens and not request.prompt.options:
            usage = Usage(reply.prompt_tokens, reply.completion_tokens)
            return Response.in_words(reply.text, usage, was_cut=True)._replace(reasoning=reply.reasoning or None)
        return super()._response(reply, request)


class Proxy(Backend):
    is_local = False

    def __init__(self, model: str | None, settings: InferenceConfig) -> None:
        self.upstream = Upstream(model, settings)  # this tests the endpoint, as an audit does
        self.upstream.client = self._forwarder = Forwarder(settings)
        self.name, self._pool = self.upstream.name, ThreadPool(settings.concurrency)

    def respond(self, requests: list[Request], caller: Caller) -> list[Answered]:
        def run(task: Task[Any, Answered], index: int) -> list[Answered]:
            with abandoned_with(caller.gone):
                return task.run(index)

        tasks = self.upstream.tasks(requests, caller.check_pictures)
        first, *rest = ((task, index) for task in tasks for index in range(len(task.jobs)))
        others = [self._pool.apply_async(run, job) for job in rest]
        return [*run(*first), *(answered for other in others for answered in other.get())]

    def close(self) -> None:
        self._pool.terminate()
        self._forwarder.close()


def _urls(request: Request) -> list[str]:
    media = request.media
    if media.is_blank:
        return [grey_url(media.shape.width, media.shape.height) for _ in range(media.shape.frames)]
    if isinstance(media.decode, Pictures) and not media.transforms:
        return [picture.url for picture in media.decode.sent]
    return [data_url(image) for image in media.show(media.decode()).images]
