"""How long a reply may be."""

from collections.abc import Callable

from modbias.models.endpoint.client import BAD_REQUEST, ServerError
from modbias.models.endpoint.completions import Completion

LEAST_TOKENS, TOKENS_FOR_WORDS, MOST_TOKENS = 64, 512, 16_384
GROWTH = 8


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
