"""What an audit needs from a model."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from modbias.data.media.frames import Media
from modbias.models.prompts import Prompt
from modbias.utils.errors import InputError, RequestFailed

if TYPE_CHECKING:  # --help imports this module, and should not wait for NumPy
    from modbias.utils.stats import Floats


Score = Sequence[float] | str | RequestFailed | None

Reply = list[float] | str  # the letters' probabilities, or why there are none
Embed = Callable[[Sequence[str]], "Floats"]  # a unit vector for each text


@runtime_checkable
class Scorer(Protocol):
    """Anything that answers multiple-choice questions about pictures.

    Four attributes are optional. `name` stands in the report. `details`, a dictionary, goes into `run.json`.
    `fingerprint`, a text that changes whenever the answers could, lets a run reuse the answers of an earlier one.
    `tolerance` says that this fingerprint may miss a change: a few stored answers are first asked again, and the rest
    are reused only if those moved by no more than this much probability on average.
    """

    def score(self, media: Media, prompts: Sequence[Prompt]) -> Sequence[Score]:
        """For each prompt, the probability of each option's letter, the reply in words, or None if it is unreadable.

        Leave the probabilities as they are: their sum is recorded as the share that fell on letters at all.
        Raise `RequestFailed` to give up on this batch alone, or return one to give up on a prompt.
        """
        ...


def check_attributes(scorer: Scorer) -> None:
    for name, kinds in {"fingerprint": (str,), "details": (dict,), "tolerance": (float, int)}.items():
        if (value := getattr(scorer, name, None)) is not None and not isinstance(value, kinds):
            raise InputError(f"The scorer's {name} is a {type(value).__name__}. Make it a {kinds[0].__name__}.")
