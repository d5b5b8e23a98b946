"""The back end for any OpenAI-compatible server."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.metadata import version
from itertools import chain, islice
from multiprocessing.pool import AsyncResult, ThreadPool
from operator import attrgetter
from typing import Any, NamedTuple

from modbias.data.media.decoding import UnreadableMedia
from modbias.data.media.frames import Media
from modbias.models.base import FailureKind, Model, Request, Response, Usage
from modbias.models.batching import media_batches
from modbias.models.config import InferenceConfig
from modbias.models.endpoint import preflight
from modbias.models.endpoint.client import BAD_REQUEST, RATE_LIMITED, Client, RequestParams, ServerError, data_url
from modbias.models.endpoint.completions import Completion, letter_probabilities
from modbias.models.parsing.answers import is_settled, opens_with_answer, parse_answer
from modbias.models.prompts import Prompt
from modbias.utils.errors import InputError, ModelError
from modbias.utils.storage import key

LEAST_TOKENS, MOST_TOKENS = 64, 16_384
GROWTH = 8

DROPPED = "the server dropped a picture"
SMALLEST_PICTURE = 4  # tokens
TEST_QUESTION = Prompt("", preflight.QUESTION, None, ())


class TokenBudget:
    """How many tokens a reply may take. It grows when a reply needs more, and shrinks when the server has no room.

    Asking for the most at once fails with a small context, and counts against a hosted server's rate limit.
    """

    def __init__(self, first: int, most: int, needs_more: Callable[[Completion], bool]) -> None:
        self.tokens, self.most, self.needs_more = min(first, most), most, needs_more

    def spend(self, request: Callable[[int], Completion]) -> Completion:
        first = tokens = self.tokens
        most, reply = self.most, None
        while not reply or reply.budget < tokens:
            try:
                reply = request(tokens)
            except ServerError as refusal:
                if refusal.status not in BAD_REQUEST or (not reply and tokens <= LEAST_TOKENS):
                    raise
                tokens = most = tokens // 2
            else:
                tokens = min(GROWTH * tokens, most) if self.needs_more(reply) else tokens
        if reply.budget != first:  # else it would undo what another thread has learnt meanwhile
            self.tokens = reply.budget
        return reply


class _Sent(NamedTuple):
    """Requests about one picture or video that are on their way to the server."""

    requests: list[Request]
    replies: list[AsyncResult[Completion | ServerError]]
    longest: int  # the place of the longest prompt
    control: AsyncResult[Completion | ServerError]  # that prompt without the last picture, to count its tokens


class EndpointModel(Model):
    """Reads every reply to its end, since a first token "A" may be an article, or the head of a review.

    Where the reply opens with the letter that it settles on, that token's probabilities stand for it.
    """

    may_change = True

    def __init__(self, client: Client, model: str, settings: InferenceConfig) -> None:
        self.client, self.name, self.concurrency = client, model, settings.concurrency
        given = _given_budget(settings)
        most = given or MOST_TOKENS
        self.params, least = preflight.negotiate_params(client, model, most)
        self.answering = TokenBudget(given or max(least, LEAST_TOKENS), most, attrgetter("may_need_more_tokens"))
        self.counting = TokenBudget(least, max(least, most), lambda reply: not (reply.prompt_tokens or reply.text))
        frames = settings.frames if settings.layout == "frames" else 1
        picture_tokens, reply = preflight.check_pictures_arrive(client, self._probe, frames)
        # No answer stands first after a thought, and the lists for thousands of tokens are megabytes.
        self.scoring = self.params.without_logprobs() if reply.thinks else self.params
        # The budget is left out: a reply is kept only once it has ended, or has settled on its answer.
        self.fingerprint = key(client.fingerprint, model, reply.model, self.scoring.fields, version("modbias"))
        self.sources: set[str] = set()
        self.found = {
            "revision": reply.model,
            "endpoint": client.address,
            "tokens_per_test_picture": picture_tokens,
        }

    @property
    def details(self) -> dict[str, Any]:
        return self.found | ({"answers_from": " and ".join(sorted(self.sources))} if self.sources else {})

    def respond(self, requests: Iterable[Request]) -> Iterator[tuple[Request, Response]]:
        pending: deque[_Sent] = deque()
        # Its threads are daemons, so that Ctrl-C does not wait for a server that hangs.
        with ThreadPool(self.concurrency) as pool:
            for media, group in chain.from_iterable(batch.by_media() for batch in media_batches(requests)):
                if isinstance(media, UnreadableMedia):
                    yield from ((request, Response.failed(media, FailureKind.MEDIA)) for request in group)
                    continue
                pending.append(self._send(pool, media, group))
                # Wait for the oldest only once the others can keep every thread busy.
                while sum(len(each.requests) for each in islice(pending, 1, None)) >= self.concurrency:
                    yield from self._receive(pending.popleft())
            while pending:
                yield from self._receive(pending.popleft())

    def _send(self, pool: ThreadPool, media: Media, requests: list[Request]) -> _Sent:
        if any(request.contrast for request in requests):
            raise InputError("A server's answer in words cannot be contrasted. Add --option, or use a local model.")
        pictures, prompts = [data_url(image) for image in media.images], [request.prompt for request in requests]
        longest = max(prompts, key=lambda prompt: len(prompt.prefix + prompt.text))
        control = pool.apply_async(self._attempt, (self.counting, self.params, pictures[:-1], longest))
        replies = []
        for prompt in prompts:
            params = self.scoring if prompt.options else self.params.without_logprobs()
            replies.append(pool.apply_async(self._attempt, (self.answering, params, pictures, prompt)))
        return _Sent(requests, replies, prompts.index(longest), control)

    def _receive(self, sent: _Sent) -> Iterator[tuple[Request, Response]]:
        """Wait for the replies. One counts only if it is whole or settled, and its request kept its pictures."""
        replies, control = [reply.get() for reply in sent.replies], sent.control.get()
        *counts, without = [0 if isinstance(each, ServerError) else each.prompt_tokens for each in (*replies, control)]
        dropped = Response.failed(DROPPED)
        if not without or not counts[sent.longest]:  # the cause is then that request's own failure, if it has one
            dropped = self._failure(replies[sent.longest] if without else control) or dropped
        arrived = _arrived([request.prompt for request in sent.requests], counts, sent.longest, without)
        for request, reply, has_arrived in zip(sent.requests, replies, arrived, strict=True):
            if isinstance(reply, Completion) and has_arrived and not self._failure(reply):
                yield request, self._response(reply, request.prompt)
            else:
                yield request, self._failure(reply) or dropped

    def _response(self, reply: Completion, prompt: Prompt) -> Response:
        probs = None
        if prompt.options:
            index = parse_answer(reply.text, prompt.options)
            if index is not None and opens_with_answer(reply.text, index):
                is_greedy = self.params.fields.get("temperature") == 0
                probs = letter_probabilities(reply, index, len(prompt.options), is_greedy)
            self.sources.add("probabilities" if probs else "text")
        usage = Usage(reply.prompt_tokens, reply.completion_tokens)
        return Response(text=reply.text, reasoning=reply.reasoning or None, probs=probs, usage=usage)

    def _failure(self, reply: Completion | ServerError) -> Response | None:
        if isinstance(reply, ServerError):
            return Response.failed(reply)
        if reply.broken_off:
            return Response.failed(f"the server broke off its reply ({reply.broken_off})")
        if not reply.was_cut:
            return None if reply.text else Response.failed("the reply was empty", FailureKind.EMPTY)
        advice = "; raise --max-tokens, or the server's context size if that is smaller"
        if reply.budget < self.answering.most:
            advice = ", and the server refuses a larger --max-tokens; raise its context size"
        return Response.failed(f"the reply was cut off at {reply.budget:,} tokens{advice}", FailureKind.TRUNCATED)

    def _request(
        self, budget: TokenBudget, params: RequestParams, pictures: Sequence[str], prompt: Prompt
    ) -> Completion:
        def complete(tokens: int) -> Completion:
            reply = self.client.complete(self.name, prompt.prefix, pictures, prompt.text, params, tokens)
            # A model that answers and then rambles would outrun any budget.
            return reply._replace(was_cut=reply.was_cut and not is_settled(reply.text, prompt.options))

        return budget.spend(complete)

    def _probe(self, pictures: Sequence[str]) -> Completion:
        return self._request(self.counting, self.params, pictures, TEST_QUESTION)

    def _attempt(
        self, budget: TokenBudget, params: RequestParams, pictures: list[str], prompt: Prompt
    ) -> Completion | ServerError:
        try:
            return self._request(budget, params, pictures, prompt)
        except ServerError as error:
            self._require_service()
            return error

    def _require_service(self) -> None:
        """A server that refuses one request costs an item. One that refuses all must not cost every item."""
        try:
            self._probe(preflight.plain_pictures(1))
        except ServerError as error:
            state = "is over its quota or rate limit" if error.status == RATE_LIMITED else "stopped answering"
            raise ModelError(f"{self.client.address} {state} ({error}).") from None


def _given_budget(settings: InferenceConfig) -> int | None:
    for name in preflight.BUDGET_FIELDS:
        if (tokens := (settings.extra_body or {}).get(name)) is not None:
            if type(tokens) is not int or tokens < 1:
                raise InputError(f'"{name}" in --extra-body is not a positive whole number. Use --max-tokens.')
            return tokens
    return settings.max_tokens


def _arrived(prompts: Sequence[Prompt], counts: list[int], longest: int, without: int) -> list[bool]:
    """Whether each request kept its pictures. `without` counts the longest prompt, sent without the last picture.

    The preflight cannot show that a long caption fits beside them, or that every server behind an address takes them.
    """
    wordings = [(prompt.prefix, "".join(sorted(prompt.text))) for prompt in prompts]  # equal for rotations
    fullest: dict[tuple[str, str], int] = {}
    for wording, count in zip(wordings, counts, strict=True):
        fullest[wording] = max(count, fullest.get(wording, 0))
    picture = fullest[wordings[longest]] - (without or math.inf)
    return [
        picture >= SMALLEST_PICTURE and count > fullest[wording] - picture / 2
        for wording, count in zip(wordings, counts, strict=True)
    ]
