"""The scorer for any OpenAI-compatible server."""

import math
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from multiprocessing.pool import ThreadPool
from operator import attrgetter
from typing import Any

from modbias.data.media.frames import Media
from modbias.models.base import Score
from modbias.models.config import InferenceConfig
from modbias.models.endpoint import preflight
from modbias.models.endpoint.budget import LEAST_TOKENS, MOST_TOKENS, TokenBudget
from modbias.models.endpoint.client import RATE_LIMITED, Client, Dialect, ServerError, data_url
from modbias.models.endpoint.completions import Completion, letter_probabilities
from modbias.models.parsing.answers import is_settled, opens_with_answer, parse_answer
from modbias.models.prompts import Prompt
from modbias.utils.errors import InputError, ModelError, RequestFailed
from modbias.utils.storage import key

DROPPED = "the server dropped a picture"
SMALLEST_PICTURE = 4  # tokens
TEST_QUESTION = Prompt("", preflight.QUESTION, None, ())


class EndpointScorer:
    """Reads every reply to its end, since a first token "A" may be an article, or the head of a review.

    Where the reply opens with the letter that it settles on, that token's probabilities stand for it.
    """

    def __init__(self, client: Client, model: str, settings: InferenceConfig) -> None:
        self.client, self.name, self.concurrency = client, model, settings.concurrency
        given = _given_budget(settings)
        most = given or MOST_TOKENS
        self.dialect, least = preflight.find_dialect(client, model, most)
        self.answering = TokenBudget(given or max(least, LEAST_TOKENS), most, attrgetter("may_need_more_tokens"))
        self.counting = TokenBudget(least, max(least, most), lambda reply: not (reply.prompt_tokens or reply.text))
        frames = settings.frames if settings.layout == "frames" else 1
        picture_tokens, reply = preflight.check_pictures_arrive(client, self._probe, frames)
        # No answer stands first after a thought, and the lists for thousands of tokens are megabytes.
        self.scoring = self.dialect.without_logprobs() if reply.thinks else self.dialect
        # The budget is left out: a reply is kept only once it has ended, or has settled on its answer.
        self.fingerprint = key(client.fingerprint, model, reply.model, self.scoring.fields, version("modbias"))
        self.sources: set[str] = set()
        self.details: dict[str, Any] = {
            "revision": reply.model,
            "endpoint": client.address,
            "tokens_per_test_picture": picture_tokens,
        }

    def score(self, media: Media, prompts: Sequence[Prompt]) -> list[Score]:
        replies = self._replies(media, prompts, self.scoring, self.concurrency)
        return [
            reply if isinstance(reply, RequestFailed) else self._score(reply, prompt)
            for reply, prompt in zip(replies, prompts, strict=True)
        ]

    def say(self, media: Media, prompt: Prompt, contrast: float) -> str:
        if contrast:
            raise InputError("A server's answer in words cannot be contrasted. Add --option, or use a local model.")
        (reply,) = self._replies(media, [prompt], self.dialect.without_logprobs(), threads=1)
        if isinstance(reply, RequestFailed):
            raise reply
        return reply.text

    def _score(self, reply: Completion, prompt: Prompt) -> list[float] | str:
        index, probabilities = parse_answer(reply.text, prompt.options), None
        if index is not None and opens_with_answer(reply.text, index):
            is_greedy = self.dialect.fields.get("temperature") == 0
            probabilities = letter_probabilities(reply, index, len(prompt.options), is_greedy)
        self.sources.add("probabilities" if probabilities else "text")
        self.details["answers_from"] = " and ".join(sorted(self.sources))
        return probabilities or reply.text

    def _replies(
        self, media: Media, prompts: Sequence[Prompt], dialect: Dialect, threads: int
    ) -> list[Completion | RequestFailed]:
        """Each is whole or settled, and its request kept its pictures."""
        pictures = [data_url(image) for image in media.images]
        longest = max(prompts, key=lambda prompt: len(prompt.prefix + prompt.text))
        # Its threads are daemons, so that Ctrl-C does not wait for a server that hangs.
        with ThreadPool(threads) as pool:
            control = pool.apply_async(self._attempt, (self.counting, self.dialect, pictures[:-1], longest))
            replies = list(pool.imap(partial(self._attempt, self.answering, dialect, pictures), prompts))
            fewer = control.get()
        checked = [self._failure(reply) or reply for reply in replies]
        at = prompts.index(longest)
        counts = [0 if isinstance(reply, ServerError) else reply.prompt_tokens for reply in replies]
        without = 0 if isinstance(fewer, ServerError) else fewer.prompt_tokens
        # Where a count is missing, the cause is that request's own failure, if it has one.
        cause = self._failure(fewer) if not without else self._failure(replies[at]) if not counts[at] else None
        return [
            reply if arrived or isinstance(reply, RequestFailed) else cause or RequestFailed(DROPPED)
            for reply, arrived in zip(checked, _arrived(prompts, counts, at, without), strict=True)
        ]

    def _failure(self, reply: Completion | ServerError) -> RequestFailed | None:
        if isinstance(reply, ServerError):
            return reply
        if reply.broken_off:
            return RequestFailed(f"the server broke off its reply ({reply.broken_off})")
        if not reply.was_cut:
            return None if reply.text else RequestFailed("the reply was empty")
        cut = f"the reply was cut off at {reply.budget:,} tokens"
        if reply.budget < self.answering.most:
            return RequestFailed(f"{cut}, and the server refuses a larger --max-tokens; raise its context size")
        return RequestFailed(f"{cut}; raise --max-tokens, or the server's context size if that is smaller")

    def _request(self, budget: TokenBudget, dialect: Dialect, pictures: Sequence[str], prompt: Prompt) -> Completion:
        def complete(tokens: int) -> Completion:
            reply = self.client.complete(self.name, prompt.prefix, pictures, prompt.text, dialect, tokens)
            # A model that answers and then rambles would outrun any budget.
            return reply._replace(was_cut=reply.was_cut and not is_settled(reply.text, prompt.options))

        return budget.spend(complete)

    def _probe(self, pictures: Sequence[str]) -> Completion:
        return self._request(self.counting, self.dialect, pictures, TEST_QUESTION)

    def _attempt(
        self, budget: TokenBudget, dialect: Dialect, pictures: list[str], prompt: Prompt
    ) -> Completion | ServerError:
        try:
            return self._request(budget, dialect, pictures, prompt)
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
