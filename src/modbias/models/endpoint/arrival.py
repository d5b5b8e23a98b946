"""During a run: whether each request kept its pictures, judged by the prompt tokens that the server counts.

The preflight cannot show that a long passage fits beside them, or that every server behind an address takes them.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from modbias.data.splits import group_by
from modbias.models.prompts import Prompt

SMALLEST_PICTURE = 4  # tokens


class Measure(NamedTuple):
    """A prompt whose last picture is known to have arrived."""

    length: int
    tokens: int
    picture: int  # the tokens of the last picture

    def least(self, prompt: Prompt, pictures: int) -> float:
        """The count below which a prompt that is no longer may have lost a picture."""
        words = max(0, self.tokens - pictures * self.picture)
        return self.tokens - words * (1 - length(prompt) / self.length) - self.picture / 2


def length(prompt: Prompt) -> int:
    """Count bytes, which follow tokens better than characters do across scripts."""
    return 1 + len((prompt.system + prompt.prefix + prompt.text).encode(errors="replace"))


def arrived(
    prompts: Sequence[Prompt], counts: Sequence[int], pictures: int, control: Callable[[Prompt], int]
) -> list[bool]:
    """Say whether each prompt about one media kept its pictures.

    The longest is compared with its control. A shorter one needs its own only if it counts too few tokens beside that,
    or if no longer one arrived: a passage that overflows the context costs no other request.

    Args:
        prompts: What was asked.
        counts: Their prompt tokens, or 0 for a request that failed.
        pictures: How many each was sent with.
        control: Counts the tokens of a prompt that is sent without the last picture, or returns 0.
    """
    kept = [False] * len(prompts)
    longest_first = sorted(range(len(prompts)), key=lambda index: -length(prompts[index]))
    measure = None
    for rotations in group_by(longest_first, lambda index: _wording(prompts[index])).values():
        prompt, fullest = prompts[rotations[0]], max(counts[index] for index in rotations)
        if not fullest:
            continue
        if not measure or fullest < measure.least(prompt, pictures):
            without = control(prompt)
            if not without or fullest - without < SMALLEST_PICTURE:
                continue
            measure = Measure(length(prompt), fullest, fullest - without)
        for index in rotations:
            kept[index] = counts[index] > max(0, fullest - measure.picture / 2)
    return kept


def _wording(prompt: Prompt) -> tuple[str, str, str]:
    """Return a value that the rotations of a prompt share."""
    return prompt.system, prompt.prefix, "".join(sorted(prompt.text))
