"""The one wrapper that applies mitigations to any model."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from modbias.data.media.frames import Shape
from modbias.data.media.transforms import MediaRef
from modbias.mitigations.rules import MitigationContext, OptionScores, Passes, normalised
from modbias.mitigations.variants import BARYCENTRE, PLAIN, MitigationConfig, with_own
from modbias.mitigations.verify import rival_replies
from modbias.models.base import FailureKind, Model, PromptSource, Request, Response
from modbias.models.parsing.answers import parse_answer
from modbias.models.prompts import BUILT_IN, Prompt, Template, rotations, write_prompt
from modbias.utils.environment import missing_pot
from modbias.utils.errors import InputError


class Question(NamedTuple):
    """What a mitigated model is asked. Without options, it answers in words."""

    media: MediaRef
    caption: str | None
    text: str
    options: tuple[str, ...]
    variant: str = PLAIN
    explain: bool = False  # whether to ask its two halves too, even if the variant does not need them
    caption_media: MediaRef | None = None  # lends its shape to the grey that the caption alone is shown with
    template: Template = BUILT_IN
    is_video: bool = False

    @property
    def has_halves(self) -> bool:
        return bool(self.caption) and not self.media.is_blank


class MitigatedAnswer(NamedTuple):
    final: OptionScores
    passes: Passes | None  # if the question asked to explain, and has halves


class _Pass(NamedTuple):
    """One input, to be asked in every order of its options. Questions share these."""

    media: MediaRef
    caption: str | None
    text: str
    options: tuple[str, ...]
    variant: str
    template: Template
    is_video: bool
    grey: Shape | None
    contrast: float = 0.0
    every_order: bool = False

    @classmethod
    def of(cls, question: Question) -> "_Pass":
        asked = question.media, question.caption, question.text, question.options
        grey = question.caption_media.shape if question.caption_media else None
        return cls(*asked, question.variant, question.template, question.is_video, grey)


class Mitigator:
    """Turns questions into requests for a model, and its responses into mitigated answers.

    Args:
        settings: The orders to ask, and what the rules need.
        variants: Those that will be asked for, by name or as NAME=sentence. What they need is checked and loaded now.
    """

    def __init__(self, settings: MitigationConfig, variants: Collection[str] = ()) -> None:
        self.orders = settings.orders
        self.context = MitigationContext(settings.contrast_weight, wrong_share=settings.wrong_share)
        self.variants = with_own(variants)
        if BARYCENTRE in variants:
            if missing := missing_pot(f"--mitigate {BARYCENTRE}"):
                raise InputError(missing)
            from modbias.models.hf.text_encoder import load_encoder

            self.context = self.context._replace(embed=load_encoder(settings.encoder, "cpu"))

    def answer(self, model: Model, questions: Sequence[Question]) -> list[MitigatedAnswer]:
        """Answer each question under its variant. Whatever they share is asked once."""
        found = self._first_round(model, questions)
        checks = list(map(self._check, questions, found))
        checked = self._ask(model, filter(None, checks)) if any(checks) else {}
        return [
            self._combine(question, passes._replace(check=checked[check]) if check else passes)
            for question, passes, check in zip(questions, found, checks, strict=True)
        ]

    def requests(self, questions: Sequence[Question], about: MediaRef) -> Iterator[Request]:
        """Yield those of the questions' requests that show one clip, so that a cache can be filled clip by clip."""
        for each in dict.fromkeys(each for question in questions for each in self._passes(question).values()):
            if each.media.decode is about.decode:
                yield from self._requests(each)

    def checks(self, answered: Model, questions: Sequence[Question], about: MediaRef) -> Iterator[Request]:
        """Yield the requests about one clip that follow from the replies to `requests`, which `answered` holds."""
        asking = [each for each in questions if each.media.decode is about.decode and "check" in self._needs(each)]
        asking = [each._replace(explain=False) for each in asking]
        for check in filter(None, map(self._check, asking, self._first_round(answered, asking))):
            yield from self._requests(check)

    def prompt(self, question: Question) -> Prompt:
        """Write the question's prompt, in the first order of its options."""
        return self._requests(_Pass.of(question))[0].prompt

    def _first_round(self, model: Model, questions: Sequence[Question]) -> list[Passes]:
        passes = list(map(self._passes, questions))
        scores = self._ask(model, (each for own in passes for each in own.values()))
        return [
            Passes(**{name: scores[each] for name, each in own.items()}, has_halves=question.has_halves)
            for question, own in zip(questions, passes, strict=True)
        ]

    def _ask(self, model: Model, passes: Iterable[_Pass]) -> dict[_Pass, OptionScores]:
        requests = {each: self._requests(each) for each in dict.fromkeys(passes)}
        distinct = {request.key: request for own in requests.values() for request in own}
        responses = {request.key: response for request, response in model.respond(distinct.values())}
        return {
            each: average_orders(each.options, [(request, responses[request.key]) for request in own])
            for each, own in requests.items()
        }

    def _needs(self, question: Question) -> tuple[str, ...]:
        variant = self.variants[question.variant]
        needed = variant.passes if question.options else variant.passes_in_words or ()
        return (*needed, "media", "caption") if question.explain and question.has_halves else needed

    def _passes(self, question: Question) -> dict[str, _Pass]:
        """Return the inputs that a question needs answered, by their fields in `Passes`."""
        whole, needed = _Pass.of(question), self._needs(question)
        is_contrasted = self.variants[question.variant].contrasts and not question.options
        passes = {"both": whole._replace(contrast=self.context.contrast_weight) if is_contrasted else whole}
        if needed == ("both",):
            return passes
        passes["media"] = whole._replace(caption=None, grey=None)
        passes["caption"] = whole._replace(media=(question.caption_media or question.media).blank())
        passes["blind"] = passes["media"]._replace(media=question.media.blank())
        return {name: each for name, each in passes.items() if name in needed}

    def _check(self, question: Question, passes: Passes) -> _Pass | None:
        """Let the media alone choose between two replies. The user's prompt is one for words, so it is not used."""
        if "check" not in self._needs(question) or not (replies := rival_replies(passes)):
            return None
        return _Pass(question.media, None, question.text, replies, PLAIN, BUILT_IN, False, None, every_order=True)

    def _requests(self, each: _Pass) -> list[Request]:
        orders = rotations(each.options, None if each.every_order else self.orders) or [()]
        wording = self.variants[each.variant].about(each.is_video)
        prompts = (write_prompt(each.caption, each.text, order, wording, each.template) for order in orders)
        source = PromptSource(each.text, each.options, len(orders), wording, each.template, each.is_video, each.grey)
        bias = wording.attention_bias if each.caption else 0.0
        return [Request(each.media, prompt, each.contrast, attention_bias=bias, source=source) for prompt in prompts]

    def _combine(self, question: Question, passes: Passes) -> MitigatedAnswer:
        rule = self.variants[question.variant].rule
        final = rule(passes, self.context) if rule else passes.both
        return MitigatedAnswer(final, passes if question.explain and question.has_halves else None)


def average_orders(options: tuple[str, ...], answered: Sequence[tuple[Request, Response]]) -> OptionScores:
    """Combine the responses to each order of the options. If one cannot be read, there is no answer."""
    orders, masses = [], []
    for request, response in answered:
        if not options and not response.failure:
            return OptionScores(options, text=response.text)
        if (probs := option_probs(request, response)) is None:
            is_unreadable = not response.failure or response.failure.kind is FailureKind.EMPTY
            return OptionScores(options, error=why_unanswered(response), is_unreadable=is_unreadable)
        masses.append(math.fsum(probs))
        orders.append(normalised(dict(zip(request.prompt.options, probs, strict=True))))
    return OptionScores(options, orders, math.fsum(masses) / len(masses))


def option_probs(request: Request, response: Response) -> list[float] | None:
    """Return the response's own probabilities or else, if its words choose an option, certainty of that one."""
    options = request.prompt.options
    if response.probs or not response.text:
        return response.probs
    chosen = parse_answer(response.text, options)
    return None if chosen is None else [float(index == chosen) for index in range(len(options))]


def is_answered(request: Request, response: Response) -> bool:
    return bool(option_probs(request, response)) if request.prompt.options else not response.failure


def why_unanswered(response: Response) -> str:
    return response.failure.message if response.failure else f"unreadable answer {response.text!r:.120}"
