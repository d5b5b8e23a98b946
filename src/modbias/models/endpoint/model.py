"""Streaming requests through a server."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from importlib.metadata import version
from itertools import chain
from typing import Any, TypeVar

from modbias.data.config import MediaConfig
from modbias.data.media.decoding import UnreadableMedia
from modbias.data.media.frames import Media
from modbias.data.media.transforms import GREY
from modbias.data.splits import group_by
from modbias.models.base import NO_BIAS, FailureKind, Model, Request, Response, Usage
from modbias.models.batching import MediaBatch, prepared_batches
from modbias.models.config import InferenceConfig
from modbias.models.endpoint import arrival, preflight
from modbias.models.endpoint.budget import LEAST_TOKENS, MOST_TOKENS, TOKENS_FOR_WORDS, TokenBudget
from modbias.models.endpoint.client import RATE_LIMITED, Client, RequestParams, ServerError
from modbias.models.endpoint.completions import Completion, is_looping, letter_probabilities
from modbias.models.endpoint.pictures import data_url, grey_url
from modbias.models.endpoint.pool import Task, as_finished
from modbias.models.endpoint.served import served_body
from modbias.models.parsing.answers import is_settled, opens_with_answer, parse_answer
from modbias.models.prompts import Prompt
from modbias.utils.errors import InputError, ModelError
from modbias.utils.storage import key

REQUESTS_A_CLIP = 16  # roughly; enough clips are prepared ahead to replace all the requests in flight
DROPPED = Response.failed("the server dropped a picture")

T = TypeVar("T")
Reply = Completion | ServerError
Answered = tuple[Request, Response]


class EndpointModel(Model):
    """A model on a server. Where a reply opens with its answer's letter, that token's probabilities are used.

    Every reply is read to its end, since a first token "A" may be an article, or the head of a review.

    Args:
        name: The model's name on the server. It may be None if the server lists only one.
        settings: The server's address, and how to ask it.
        text_only: Send no picture, whatever a request's media is. The server need not take any.
    """

    may_change = True

    def __init__(self, name: str | None, settings: InferenceConfig, text_only: bool = False) -> None:
        self.client = client = Client(settings, text_only)
        self.name, self.concurrency = name or preflight.only_model(client), settings.concurrency
        self.test_pictures = preflight.plain_pictures(0 if text_only else 1)
        most = client.max_tokens or MOST_TOKENS
        self.params, reply = preflight.negotiate_params(client, self.name, self.test_pictures, most)
        least, self.mitigation, self._resolution = reply.budget, reply.mitigation, reply.resolution
        self.choosing = TokenBudget(client.max_tokens or max(least, LEAST_TOKENS), most, Completion.needs_more_tokens)
        self.writing = TokenBudget(
            client.max_tokens or max(least, TOKENS_FOR_WORDS), most, Completion.needs_more_tokens
        )
        # For requests that serve only to count prompt tokens.
        self.counting = TokenBudget(least, max(least, most), lambda reply: not (reply.prompt_tokens or reply.text))
        self.found: dict[str, Any] = {"endpoint": client.address}
        if self.mitigation:  # `modbias serve` drops no picture, and checks that its own endpoint does not
            self.found["mitigation"] = self.mitigation
        elif text_only:
            reply = preflight.check_reply(client, self._probe, [])
        else:
            frames = settings.frames if settings.layout == "frames" else 1
            tokens, reply = preflight.check_pictures(client, self._probe, frames, self.concurrency)
            self.found["tokens_per_test_picture"] = tokens
        self.found = {"revision": reply.model} | self.found
        # No answer stands first after a thought, and the lists for thousands of tokens are megabytes.
        self.scoring = self.params.without_logprobs() if reply.thinks else self.params
        # The budget is left out: a reply is kept only once it has ended, has settled on its answer, or loops.
        served = client.fingerprint, self.name, reply.model, self.scoring.fields, *filter(None, [self.mitigation])
        self.fingerprint = key(*served, text_only, version("modbias"))
        self.sources: set[str] = set()

    @property
    def details(self) -> dict[str, Any]:
        return self.found | ({"answers_from": " and ".join(sorted(self.sources))} if self.sources else {})

    @property
    def usage(self) -> Usage:
        return self.client.usage

    def resolution(self, settings: MediaConfig) -> int | None:
        return self._resolution

    def respond(self, requests: Iterable[Request]) -> Iterator[Answered]:
        self.outage: ModelError | None = None
        requests = map(_unsteered, requests)
        tasks: Iterator[Task[Any, Answered]]
        if self.client.text_only:
            tasks = map(partial(self._unchecked_task, []), requests)
        else:
            ahead = math.ceil(self.concurrency / REQUESTS_A_CLIP)
            tasks = chain.from_iterable(prepared_batches(requests, self._clip_tasks, ahead))
        yield from as_finished(tasks, self.concurrency)

    def _unchecked_task(self, pictures: list[str], request: Request) -> Task[Reply, Answered]:
        ask = partial(self._ask, pictures, request)
        return Task([ask], lambda replies: [(request, self._response(reply, request)) for reply in replies])

    def _clip_tasks(self, batch: MediaBatch) -> list[Task[Any, Answered]]:
        return [task for media, requests in batch.by_media() for task in self._media_tasks(media, requests)]

    def _media_tasks(self, media: Media | UnreadableMedia, requests: list[Request]) -> list[Task[Any, Answered]]:
        if isinstance(media, UnreadableMedia):
            failed = Response.failed(media, FailureKind.MEDIA)
            return [Task([lambda: None], lambda _: [(request, failed) for request in requests])]
        is_grey = requests[0].media.transforms[-1:] == (GREY,)
        pictures = [grey_url(*image.size) if is_grey else data_url(image) for image in media.images]
        if not self.mitigation:
            return [self._checked_task(pictures, requests)]
        questions = group_by([x for x in requests if x.source], lambda x: (x.prompt.caption, x.source)).values()
        tasks: list[Task[Any, Answered]] = [
            Task([partial(self._ask_served, pictures, x)], chain.from_iterable) for x in questions
        ]
        return tasks + [self._unchecked_task(pictures, request) for request in requests if not request.source]

    def _ask_served(self, pictures: list[str], orders: list[Request]) -> list[Answered]:
        """Ask `modbias serve` one question, for all the orders of its options."""
        limit = self.client.max_tokens
        body = {**self.client.extra_body, "max_tokens": limit, "model": self.name, **served_body(orders[0], pictures)}
        answer = self._unless_down(partial(self.client.ask_served, body))
        if isinstance(answer, ServerError):
            return [(request, Response.failed(answer)) for request in orders]
        if limit and answer.was_cut:
            return [(request, self._cut_off(limit)) for request in orders]
        self.sources.add(answer.source)
        return [(request, answer.response(request)) for request in orders]

    def _checked_task(self, pictures: list[str], requests: list[Request]) -> Task[Reply, Answered]:
        """Send the requests about one media together, for the server's prefix cache, after the longest's control."""
        longest = max((request.prompt for request in requests), key=arrival.length)
        jobs = [partial(self._control, pictures, longest), *(partial(self._ask, pictures, each) for each in requests)]
        return Task(jobs, lambda replies: self._checked(requests, pictures, {longest: replies[0]}, replies[1:]))

    def _checked(
        self, requests: list[Request], pictures: list[str], controls: dict[Prompt, Reply], replies: list[Reply]
    ) -> Iterator[Answered]:
        """Turn replies into responses. One counts only if its request kept its pictures."""

        def control(prompt: Prompt) -> int:
            if prompt not in controls:
                controls[prompt] = self._control(pictures, prompt)
            return _prompt_tokens(controls[prompt])

        prompts = [request.prompt for request in requests]
        arrived = arrival.arrived(prompts, list(map(_prompt_tokens, replies)), len(pictures), control)
        refused = next((self._failure(each) for each in controls.values() if not _prompt_tokens(each)), None)
        for request, reply, has_arrived in zip(requests, replies, arrived, strict=True):
            if has_arrived:
                yield request, self._response(reply, request)
            else:
                yield request, self._failure(reply) or refused or DROPPED

    def _response(self, reply: Reply, request: Request) -> Response:
        if failed := self._failure(reply):
            return failed
        assert isinstance(reply, Completion)
        probs, prompt = None, request.prompt
        index = parse_answer(reply.text, prompt.options) if prompt.options else None
        if index is not None and opens_with_answer(reply.text, index):
            is_greedy = self.params.fields.get("temperature") == 0
            probs = letter_probabilities(reply, index, len(prompt.options), is_greedy)
        self.sources.add("probabilities" if probs else "text")
        usage = Usage(reply.prompt_tokens, reply.completion_tokens)
        return Response(text=reply.text, reasoning=reply.reasoning or None, probs=probs, usage=usage)

    def _failure(self, reply: Reply) -> Response | None:
        if isinstance(reply, ServerError):
            return Response.failed(reply)
        if reply.broken_off:
            return Response.failed(f"the server broke off its reply ({reply.broken_off})")
        if not reply.was_cut:
            return None if reply.text else Response.failed("the reply was empty", FailureKind.EMPTY)
        return self._cut_off(reply.budget)

    def _cut_off(self, budget: int) -> Response:
        advice = "; raise --max-tokens, or the server's context size if that is smaller"
        if budget < self.choosing.most:
            advice = ", and the server refuses a larger --max-tokens; raise its context size"
        return Response.failed(f"the reply was cut off at {budget:,} tokens{advice}", FailureKind.TRUNCATED)

    def _request(self, budget: TokenBudget, params: RequestParams, pictures: list[str], prompt: Prompt) -> Completion:
        def complete(tokens: int) -> Completion:
            reply = self.client.complete(self.name, prompt, pictures, params, tokens)
            # A model that answers and then rambles would outrun any budget.
            if reply.was_cut and (is_settled(reply.text, prompt.options) if prompt.options else is_looping(reply.text)):
                return reply._replace(was_cut=False)
            return reply

        return budget.spend(complete)

    def _probe(self, pictures: list[str]) -> Completion:
        return self._request(self.counting, self.params, pictures, preflight.QUESTION)

    def _ask(self, pictures: list[str], request: Request) -> Reply:
        if (prompt := request.prompt).options:
            return self._attempt(self.choosing, self.scoring, pictures, prompt)
        return self._attempt(self.writing, self.params.without_logprobs(), pictures, prompt)

    def _control(self, pictures: list[str], prompt: Prompt) -> Reply:
        return self._attempt(self.counting, self.params, pictures[:-1], prompt)

    def _attempt(self, budget: TokenBudget, params: RequestParams, pictures: list[str], prompt: Prompt) -> Reply:
        return self._unless_down(partial(self._request, budget, params, pictures, prompt))

    def _unless_down(self, send: Callable[[], T]) -> T | ServerError:
        """Return the reply or the refusal, but raise if the server refuses a test question too."""
        if self.outage:  # the requests that are still queued are not sent
            raise self.outage
        try:
            return send()
        except ServerError as refusal:
            try:
                self._probe(self.test_pictures)
            except ServerError as error:
                state = "is over its quota or rate limit" if error.status == RATE_LIMITED else "stopped answering"
                self.outage = ModelError(f"{self.client.address} {state} ({error}).")
                raise self.outage from None
            return refusal


def _prompt_tokens(reply: Reply) -> int:
    return 0 if isinstance(reply, ServerError) else reply.prompt_tokens


def _unsteered(request: Request) -> Request:
    if request.attention_bias:
        raise InputError(NO_BIAS)
    if request.contrast:
        raise InputError("A server's answer in words cannot be contrasted. Add --option, or use a local model.")
    return request
