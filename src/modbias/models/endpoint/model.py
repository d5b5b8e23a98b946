"""Streaming requests through a server."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.metadata import version
from itertools import chain, islice
from multiprocessing.pool import ThreadPool
from typing import Any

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
SMALLEST_PICTURE = 4  # tokens

Reply = Completion | ServerError
Responses = Iterator[tuple[Request, Response]]


class TokenBudget:
    """How many tokens a reply may take. It grows when a reply needs more, and shrinks when the server has no room.

    Asking for the most at once fails with a small context, and counts against a hosted server's rate limit.
    """

    def __init__(self, first: int, most: int, needs_more: Callable[[Completion], bool]) -> None:
        self.tokens, self.most, self.needs_more = min(first, most), most, needs_more

    def spend(self, request: Callable[[int], Completion]) -> Completion:
        """Make a request, and repeat it with more or fewer tokens as needed. The next starts from those."""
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


class EndpointModel(Model):
    """A model on a server. Where a reply opens with its answer's letter, that token's probabilities are used.

    Every reply is read to its end, since a first token "A" may be an article, or the head of a review.
    """

    may_change = True

    def __init__(self, name: str | None, settings: InferenceConfig) -> None:
        self.client = client = Client(settings)
        self.name, self.concurrency = name or preflight.only_model(client), settings.concurrency
        most = client.max_tokens or MOST_TOKENS
        self.params, least = preflight.negotiate_params(client, self.name, most)
        first = client.max_tokens or max(least, LEAST_TOKENS)
        self.answering = TokenBudget(first, most, Completion.needs_more_tokens)
        # For requests that serve only to count prompt tokens.
        self.counting = TokenBudget(least, max(least, most), lambda reply: not (reply.prompt_tokens or reply.text))
        frames = settings.frames if settings.layout == "frames" else 1
        picture_tokens, reply = preflight.check_pictures(client, self._probe, frames)
        # No answer stands first after a thought, and the lists for thousands of tokens are megabytes.
        self.scoring = self.params.without_logprobs() if reply.thinks else self.params
        # The budget is left out: a reply is kept only once it has ended, or has settled on its answer.
        self.fingerprint = key(client.fingerprint, self.name, reply.model, self.scoring.fields, version("modbias"))
        self.sources: set[str] = set()
        self.found = {"revision": reply.model, "endpoint": client.address, "tokens_per_test_picture": picture_tokens}

    @property
    def details(self) -> dict[str, Any]:
        return self.found | ({"answers_from": " and ".join(sorted(self.sources))} if self.sources else {})

    @property
    def usage(self) -> Usage:
        return self.client.usage

    def respond(self, requests: Iterable[Request]) -> Responses:
        self.outage: ModelError | None = None
        pending: deque[tuple[int, Responses]] = deque()  # each group's size and responses
        # Its threads are daemons, so that Ctrl-C does not wait for a server that hangs.
        with ThreadPool(self.concurrency) as pool:
            for media, group in chain.from_iterable(batch.by_media() for batch in media_batches(requests)):
                if isinstance(media, UnreadableMedia):
                    yield from ((request, Response.failed(media, FailureKind.MEDIA)) for request in group)
                    continue
                pending.append((len(group), self._submit(pool, media, group)))
                # Wait for the oldest only once the others can keep every thread busy.
                while sum(size for size, _ in islice(pending, 1, None)) >= self.concurrency:
                    _, oldest = pending.popleft()
                    yield from oldest
            for _, responses in pending:
                yield from responses

    def _submit(self, pool: ThreadPool, media: Media, requests: list[Request]) -> Responses:
        """Send requests about one media, after a control: the longest prompt without the last picture."""
        if any(request.contrast for request in requests):
            raise InputError("A server's answer in words cannot be contrasted. Add --option, or use a local model.")
        pictures, prompts = [data_url(image) for image in media.images], [request.prompt for request in requests]
        longest = max(prompts, key=lambda prompt: len(prompt.prefix + prompt.text))
        jobs = [(self.counting, self.params, pictures[:-1], longest)]
        for prompt in prompts:
            params = self.scoring if prompt.options else self.params.without_logprobs()
            jobs.append((self.answering, params, pictures, prompt))
        return self._receive(requests, prompts.index(longest), pool.imap(lambda job: self._attempt(*job), jobs))

    def _receive(self, requests: list[Request], longest: int, results: Iterator[Reply]) -> Responses:
        """Wait for the replies. One counts only if it is whole or settled, and its request kept its pictures."""
        control, *replies = results
        without, *counts = [0 if isinstance(each, ServerError) else each.prompt_tokens for each in (control, *replies)]
        dropped = Response.failed("the server dropped a picture")
        if not without or not counts[longest]:  # the cause is then that request's own failure, if it has one
            dropped = self._failure(replies[longest] if without else control) or dropped
        arrived = _arrived([request.prompt for request in requests], counts, longest, without)
        for request, reply, has_arrived in zip(requests, replies, arrived, strict=True):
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

    def _failure(self, reply: Reply) -> Response | None:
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

    def _request(self, budget: TokenBudget, params: RequestParams, pictures: list[str], prompt: Prompt) -> Completion:
        def complete(tokens: int) -> Completion:
            reply = self.client.complete(self.name, prompt, pictures, params, tokens)
            # A model that answers and then rambles would outrun any budget.
            return reply._replace(was_cut=reply.was_cut and not is_settled(reply.text, prompt.options))

        return budget.spend(complete)

    def _probe(self, pictures: list[str]) -> Completion:
        return self._request(self.counting, self.params, pictures, preflight.QUESTION)

    def _attempt(self, budget: TokenBudget, params: RequestParams, pictures: list[str], prompt: Prompt) -> Reply:
        """Return the reply or the refusal, but raise if the server refuses a test question too."""
        if self.outage:  # the requests that are still queued are not sent
            raise self.outage
        try:
            return self._request(budget, params, pictures, prompt)
        except ServerError as refusal:
            try:
                self._probe(preflight.plain_pictures(1))
            except ServerError as error:
                state = "is over its quota or rate limit" if error.status == RATE_LIMITED else "stopped answering"
                self.outage = ModelError(f"{self.client.address} {state} ({error}).")
                raise self.outage from None
            return refusal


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
