"""The back end for a user's own `Scorer`, given as an object or named as module:object."""

import inspect
import math
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from operator import attrgetter
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from modbias.data.media.frames import Media
from modbias.models.base import NO_ANSWER, NO_BIAS, Failure, FailureKind, Request, Response
from modbias.models.batching import BatchModel
from modbias.models.prompts import Prompt
from modbias.utils.errors import InputError, RequestFailed, first_line
from modbias.utils.storage import file_digest, key

Score = Sequence[float] | str | RequestFailed | None


@runtime_checkable
class Scorer(Protocol):
    """Anything that answers multiple-choice questions about pictures.

    A method `say(media, prompt, contrast)` answers in words. A scorer needs it only for that. Without `score`,
    it is given the prompts with options too. These attributes are optional.

    Attributes:
        name: Stands in the report.
        details: A dictionary for `run.json`.
        fingerprint: A text that changes whenever the answers could. With it, a run reuses an earlier one's answers.
        tolerance: Says that the fingerprint may miss a change. A few stored answers are then asked again, and the rest
            are reused only if those moved by no more than this much probability on average.
    """

    def score(self, media: Media, prompts: Sequence[Prompt]) -> Sequence[Score]:
        """Answer several prompts about one picture or video.

        Args:
            media: What to show the model.
            prompts: The questions, each with its options.

        Returns:
            For each prompt, the probability of each option's letter, the reply in words, None if it is unreadable, or
            a `RequestFailed`. Do not rescale probabilities: their sum is recorded as the share that fell on letters.

        Raises:
            RequestFailed: To give up on these prompts alone.
        """
        ...


def is_scorer(candidate: object) -> bool:
    return hasattr(candidate, "score") or hasattr(candidate, "say")


class CustomModel(BatchModel):
    """Adapts a `Scorer` to the model interface, and checks what it returns."""

    def __init__(self, scorer: Any, name: str | None = None) -> None:
        for attribute, kinds in {"fingerprint": (str,), "details": (dict,), "tolerance": (float, int)}.items():
            if (value := getattr(scorer, attribute, None)) is not None and not isinstance(value, kinds):
                found, wanted = type(value).__name__, kinds[0].__name__
                raise InputError(f"The scorer's {attribute} is a {found}. Make it a {wanted}.")
        self.scorer = scorer
        self.name = str(getattr(scorer, "name", name or type(scorer).__name__))
        self.fingerprint = getattr(scorer, "fingerprint", None)
        self.tolerance = getattr(scorer, "tolerance", None)
        self.can_generate = hasattr(scorer, "say")

    @property
    def details(self) -> dict[str, Any]:
        return getattr(self.scorer, "details", None) or {}

    def respond(self, requests: Iterable[Request]) -> Iterator[tuple[Request, Response]]:
        return super().respond(map(_unbiased, requests))

    def choose(self, media: Media, requests: Sequence[Request]) -> list[Response]:
        if not hasattr(self.scorer, "score"):
            return [self.generate(media, request) for request in requests]  # the option is read from its words
        prompts = [request.prompt for request in requests]
        try:
            given = self.scorer.score(media, list(prompts))
            scores = list(given) if isinstance(given, Iterable) else []
        except RequestFailed as error:
            scores = [error] * len(prompts)
        if len(scores) != len(prompts):
            raise InputError(f"The scorer gave {len(scores)} answers to {len(prompts)} prompts. Return one per prompt.")
        return list(map(_as_response, scores, prompts))

    def generate(self, media: Media, request: Request) -> Response:
        try:
            text = self.scorer.say(media, request.prompt, request.contrast)
        except RequestFailed as error:
            return Response.failed(error)
        if not isinstance(text, str):
            raise InputError(f"The scorer's say gave {text!r:.80}. Return the reply as text.")
        return Response(text=text)


def _unbiased(request: Request) -> Request:
    if request.attention_bias:
        raise InputError(NO_BIAS)
    return request


def _as_response(score: Score, prompt: Prompt) -> Response:
    if isinstance(score, RequestFailed):
        return Response.failed(score)
    if isinstance(score, str):
        return Response(text=score) if score.strip() else Response(failure=Failure(FailureKind.EMPTY, "empty reply"))
    with suppress(TypeError, ValueError):
        probs = [] if score is None else [float(p) for p in score]
        if not any(probs) or any(map(math.isnan, probs)):
            return NO_ANSWER
        if len(probs) == len(prompt.options) and min(probs) >= 0 and sum(probs) <= 1.01:
            return Response(probs=probs)
    raise InputError(
        f"The scorer answered {len(prompt.options)} options with {score!r:.80}. "
        "Return a list of one probability per option, summing to 1 at most (not logits), or the reply as text."
    )


def names_an_object(model: str) -> bool:
    """Tell module:object and file.py:object from the name or folder of a model."""
    return bool(re.fullmatch(r"(\w[\w.]*|.+\.py):[\w.]+", model)) and not Path(model).exists()


def import_model(spec: str) -> CustomModel:
    """Import a scorer, or what makes one. Without a fingerprint it is known by its source, so that a run can resume."""
    place, _, attribute = spec.rpartition(":")
    module = _import(place)
    try:
        found = attrgetter(attribute)(module)
    except AttributeError:
        raise InputError(f"{place} has no {attribute!r}. Name a scorer in it, or what makes one.") from None
    if inspect.isclass(found) or (callable(found) and not is_scorer(found)):
        try:
            inspect.signature(found).bind()
        except TypeError:
            raise InputError(f"{spec} needs arguments. Name a scorer, or what makes one without any.") from None
        found = found()
    if not is_scorer(found):
        raise InputError(f"{spec} gives a {type(found).__name__}. It needs a score(media, prompts) method.")
    model = CustomModel(found, spec)
    model.may_change = not model.fingerprint  # the weights that it loads are no part of its source
    source = file_digest(Path(module.__file__)) if model.may_change and module.__file__ else None
    model.fingerprint = key(spec, model.fingerprint or source)
    return model


def _import(place: str) -> Any:
    file = Path(place).absolute() if place.endswith(".py") else None
    for folder in map(str, [Path.cwd(), file.parent] if file else [Path.cwd()]):
        sys.path[:] = [folder, *(other for other in sys.path if other != folder)]
    try:
        return _import_file(file) if file else import_module(place)
    except ImportError as error:
        raise InputError(
            f"Cannot import {place}: {first_line(error)}. Check the name and what is installed; "
            "for a model on a server, add --endpoint."
        ) from error


def _import_file(file: Path) -> Any:
    """Import a file under a name of its own, since another model.py may already be imported."""
    spec = spec_from_file_location(f"scorer_{key(str(file))}", file)
    if not (file.is_file() and spec and spec.loader):
        raise ImportError("no such file")
    sys.modules[spec.name] = module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
