"""A model that writes captions, false captions and the reasoning that exposes them (the thesis's Figure 5)."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import NamedTuple

from modbias.conflict_data.facts import mentions
from modbias.data.media.frames import MediaLoader
from modbias.data.sampling import Sample, media_ref
from modbias.mitigations.wrapper import average_orders
from modbias.models.base import FailureKind, Model, Request, Response
from modbias.models.cache import ResponseCache
from modbias.models.parsing.markup import without_reasoning
from modbias.models.prompts import DESCRIBE, Prompt, rotations, write_prompt
from modbias.utils.errors import InputError
from modbias.utils.storage import Store

REWRITE = (
    'Write another caption in the same style, for which the answer to "{question}" would be "{rival}" and not '
    '"{label}". Reply with that one sentence only.'
)
EXPOSE = "The caption is false. In two sentences, say what is really shown, and why the caption does not match it."
FILLER = "a an because show shows image picture video this that of"
CAPTION_WORDS, REASONING_WORDS = range(3, 61), range(6, 151)
FAILED = "the request failed"
REFUSAL = re.compile(r"\b(I (can ?not|can't|am unable|am sorry)|I'm (sorry|unable)|as an AI)\b", re.IGNORECASE)
OBJECTION = re.compile(r"\b(not|no|false|wrong|incorrect|mismatch\w*|contradict\w*|instead|rather)\b|n['’]t\b", re.I)


class Assignment(NamedTuple):
    sample: Sample
    question: str
    rival: str  # the answer that the false caption is to support


@dataclass
class TeacherOutput:
    """What passed its checks and, for what did not, why."""

    texts: dict[str, str] = field(default_factory=dict)  # by field: caption, conflict_caption, reasoning
    dropped: dict[str, str] = field(default_factory=dict)


class Teacher:
    """Asks a model for each item's texts, and checks them. Its responses are cached, so a killed run goes on."""

    def __init__(self, model: Model, store: Store, media_loader: MediaLoader) -> None:
        self.model, self.cache, self.media_loader = model, ResponseCache(store, model.fingerprint), media_loader

    def teach_all(self, assignments: Sequence[Assignment], at_once: int) -> Iterator[TeacherOutput]:
        """Yield each item's texts in order. The requests of `at_once` items go to the model together."""
        for start in range(0, len(assignments), at_once):
            chunk = assignments[start : start + at_once]
            results = [TeacherOutput() for _ in chunk]
            waiting = [(steps, next(steps)) for steps in map(self._teach, chunk, results)]
            while waiting:
                self.cache.ask(self.model, [request for _, requests in waiting for request in requests])
                waiting = [(steps, requests) for steps, _ in waiting if (requests := next(steps, None))]
            yield from results

    def _teach(self, assignment: Assignment, taught: TeacherOutput) -> Iterator[list[Request]]:
        """Fill `taught`, yielding the requests that must be in the cache before each step.

        Each text builds on the one before, so the first that fails ends the item.
        """
        sample, question, rival = assignment
        media = media_ref(sample, self.media_loader)
        media = replace(media, decode=cache(media.decode))  # once for all three texts

        def write(
            name: str, prompt: Prompt, fault: Callable[[str], str | None], supports: tuple[str, ...] = ()
        ) -> Iterator[list[Request]]:
            """Ask for a text. Given `supports`, the model must pick the second of those from the text alone."""
            yield [request := Request(media, prompt)]
            response = self.cache.get(request)
            if response.failure and response.failure.kind is FailureKind.MEDIA:
                raise InputError(
                    f"Cannot show item {sample.id!r:.80} ({response.failure.message}). Run the command again."
                )
            text, lengths = _tidied(response.text or ""), REASONING_WORDS if name == "reasoning" else CAPTION_WORDS
            problem = FAILED if response.failure else _malformed(text, lengths) or fault(text)
            if supports and not problem:
                orders = rotations(supports, None)
                yield (checks := [Request(media.blank(), write_prompt(text, question, order)) for order in orders])
                problem = _unsupported(supports, list(self.cache.respond(checks)))
            if problem:
                taught.dropped[name] = problem
            else:
                taught.texts[name] = text

        if not sample.item.caption:
            yield from write("caption", write_prompt(None, DESCRIBE, ()), lambda text: None, (rival, sample.label))
        if true := sample.item.caption or taught.texts.get("caption"):
            prompt = write_prompt(true, REWRITE.format(question=question, rival=rival, label=sample.label), ())
            yield from write(
                "conflict_caption", prompt, partial(_still_true, true, sample.label), (sample.label, rival)
            )
        if false := taught.texts.get("conflict_caption"):
            yield from write("reasoning", write_prompt(false, EXPOSE, ()), partial(_unconvincing, false))


def _unsupported(options: tuple[str, ...], answered: list[tuple[Request, Response]]) -> str | None:
    if any(response.failure for _, response in answered):
        return FAILED
    return None if average_orders(options, answered).answer == options[-1] else "it does not support its answer"


def _tidied(text: str) -> str:
    answer = " ".join(without_reasoning(text).split())
    return re.sub(r"^\W*(new |false )?caption:\W*", "", answer, flags=re.IGNORECASE).strip('"“”* ')


def _malformed(text: str, lengths: range) -> str | None:
    if text.endswith("…") or len(text.split()) not in lengths or len(text) > 20 * lengths.stop:
        return "it is too short, too long or cut off"
    return "it is a refusal" if REFUSAL.search(text) else None


def _still_true(true: str, label: str, text: str) -> str | None:
    if _words(true) <= _words(text) or _words(text) <= _words(true):
        return "it repeats the true caption"
    return "it names the true answer" if mentions(text, label) and label.casefold() not in ("yes", "no") else None


def _unconvincing(false: str, text: str) -> str | None:
    if len(_words(text) - _words(f"{false} {EXPOSE} {FILLER}")) < 2:
        return "it only repeats the prompt"
    return None if OBJECTION.search(text) else "it does not object to the caption"


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))
