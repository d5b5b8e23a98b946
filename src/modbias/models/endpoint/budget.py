"""How many tokens a reply may take.

Asking for the most at once would be simpler, but a server with a small context refuses that, and hosted ones count what
is asked for against their rate limits.
"""

from collections.abc import Callable

from modbias.models.endpoint.client import BAD_REQUEST, ServerError
from modbias.models.endpoint.completions import Completion

LEAST_TOKENS, MOST_TOKENS = 64, 16_384
GROWTH = 8


class TokenBudget:
    """It grows when a reply needs more, and shrinks when the server has no room. The next request starts from there."""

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
