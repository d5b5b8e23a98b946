"""The scorer for any OpenAI-compatible server."""

import math
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from multiprocessing.pool import ThreadPool
from string import ascii_uppercase as LETTERS
from typing import Any

from modbias.data.media import Media
from modbias.errors import InputError, ModelError, RequestFailed
from modbias.models import preflight
from modbias.models.server import Completion, Refused, Server, data_url
from modbias.protocol.prompts import Prompt
from modbias.protocol.scorer import Score
from modbias.protocol.settings import Settings
from modbias.storage import key

TEXT_BUDGETS = {"max_tokens": 1024, "max_completion_tokens": 8192}  # the second counts hidden reasoning too
DROPPED = "the server dropped a picture"
LEAST_TOKENS = 4  # that the smallest picture costs


class EndpointScorer:
    """Reads letter probabilities where the server gives them and the reply starts with a letter; else, the text."""

    # A server can swap the weights behind a name. Batching alone moves its probabilities by a hundredth or two.
    tolerance = 0.03

    def __init__(self, server: Server, model: str, settings: Settings) -> None:
        self.server, self.name, self.concurrency = server, model, settings.concurrency
        self.brief, reply = preflight.find_dialect(server, model)
        frames = settings.frames if settings.layout == "frames" else 1
        picture_tokens = preflight.check_pictures_arrive(server, model, self.brief, frames)
        self.in_words = {
            name: TEXT_BUDGETS.get(name, value) for name, value in self.brief.items() if "logprobs" not in name
        }
        self.gives_probabilities = bool(reply.first_token)
        self.fingerprint = key(server.url, model, reply.model, self.brief, self.gives_probabilities, version("modbias"))
        self.details: dict[str, Any] = {
            "revision": reply.model,
            "endpoint": server.url,
            "tokens_per_test_picture": picture_tokens,
            "answers_from": "probabilities" if self.gives_probabilities else "text",
        }

    def score(self, media: Media, prompts: Sequence[Prompt]) -> list[Score]:
        pictures = [data_url(image) for image in media.images]
        longest = max(prompts, key=lambda prompt: len(prompt.prefix + prompt.text))
        # Its threads are daemons, so that Ctrl-C does not wait for a server that hangs.
        with ThreadPool(self.concurrency) as pool:
            control = pool.apply_async(self._request, (longest, pictures[:-1], self.brief))
            replies = list(pool.imap(partial(self._reply, pictures), prompts))
            fewer = control.get()
        arrived = _arrived(prompts, replies, prompts.index(longest), fewer)
        return [
            reply if isinstance(reply, RequestFailed) else _score(reply, prompt) if whole else RequestFailed(DROPPED)
            for prompt, reply, whole in zip(prompts, replies, arrived, strict=True)
        ]

    def say(self, media: Media, prompt: Prompt, contrast: float) -> str:
        if contrast:
            raise InputError("A server's answer in words cannot be contrasted. Add --option, or use a local model.")
        pictures = [data_url(image) for image in media.images]
        reply = self._request(prompt, pictures, self.in_words)
        if isinstance(reply, Refused):
            raise reply
        if not all(_arrived([prompt], [reply], 0, self._request(prompt, pictures[:-1], self.brief))):
            raise RequestFailed(DROPPED)
        return reply.text.strip() + " …" * reply.was_cut

    def _reply(self, pictures: list[str], prompt: Prompt) -> Completion | Refused:
        if self.gives_probabilities:
            reply = self._request(prompt, pictures, self.brief)
            if isinstance(reply, Refused) or _letter_probabilities(reply, prompt):
                return reply
            self.details["answers_from"] = "probabilities and text"
        return self._request(prompt, pictures, self.in_words)

    def _request(self, prompt: Prompt, pictures: list[str], options: dict[str, Any]) -> Completion | Refused:
        try:
            return self.server.complete(self.name, prompt.prefix, pictures, prompt.text, **options)
        except Refused as error:
            self._require_service()
            return error

    def _require_service(self) -> None:
        """A server that refuses one request costs an item. One that refuses all must not cost every item."""
        try:
            self.server.complete(self.name, "", preflight.plain_pictures(1), preflight.QUESTION, **self.brief)
        except Refused as error:
            raise ModelError(f"{self.server.url} stopped answering ({error}).") from None


def _arrived(
    prompts: Sequence[Prompt], replies: list[Completion | Refused], longest: int, fewer: Completion | Refused
) -> list[bool]:
    """Whether each request kept its pictures. `fewer` answers the longest prompt, sent without the last picture.

    The preflight cannot show that a long caption fits beside them, or that every server behind an address takes them.
    """
    counts = [0 if isinstance(reply, Refused) else reply.prompt_tokens for reply in replies]
    wordings = [(prompt.prefix, "".join(sorted(prompt.text))) for prompt in prompts]  # equal for rotations
    fullest: dict[tuple[str, str], int] = {}
    for wording, count in zip(wordings, counts, strict=True):
        fullest[wording] = max(count, fullest.get(wording, 0))
    if isinstance(fewer, Refused) or not fullest[wordings[longest]]:
        raise RequestFailed(str(next((r for r in (fewer, replies[longest]) if isinstance(r, Refused)), DROPPED)))
    picture = fullest[wordings[longest]] - (fewer.prompt_tokens or math.inf)
    return [
        picture >= LEAST_TOKENS and count > fullest[wording] - picture / 2
        for wording, count in zip(wordings, counts, strict=True)
    ]


def _score(reply: Completion, prompt: Prompt) -> Score:
    return _letter_probabilities(reply, prompt) or (None if reply.was_cut else reply.text)


def _letter_probabilities(reply: Completion, prompt: Prompt) -> list[float] | None:
    """None unless the reply starts with an option's letter. A letter outside the server's top list counts as 0."""
    letters = dict.fromkeys(LETTERS[: len(prompt.options)], 0.0)
    for token, logprob in reply.first_token.items():
        if token.strip() in letters:
            letters[token.strip()] += math.exp(min(logprob, 0))
    total = sum(letters.values())
    if not total > 0 or reply.text.strip() not in letters:
        return None
    return [probability / max(total, 1) for probability in letters.values()]
