"""A model that writes captions, false captions and the reasoning that exposes them (the thesis's Figure 5)."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache, partial

from modbias.conflict_data.config import ConflictsOptions
from modbias.conflict_data.folder import TEACHER_STORE, TeacherCounts
from modbias.conflict_data.pairs import Conflict
from modbias.data.sampling import ProgressFn, Sample, media_ref
from modbias.evaluation.facts import occurrences
from modbias.evaluation.rivals import Rivals
from modbias.evaluation.trials import conflicting_side
from modbias.mitigations.wrapper import average_orders
from modbias.models.auto import ModelSpec
from modbias.models.base import FailureKind, Request, Response
from modbias.models.cache import ResponseCache
from modbias.models.parsing.markup import without_reasoning
from modbias.models.prompts import DESCRIBE, Prompt, rotations, write_prompt
from modbias.reporting.terminal import announce
from modbias.utils.errors import InputError
from modbias.utils.storage import Store, seeded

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

# The requests that must be in the cache before each step, so that items can share calls.
Steps = Iterator[list[Request]]


@dataclass
class TeacherOutput:
    """The texts about one item that passed their checks and, for one that did not, why."""

    sample: Sample  # given the teacher's caption, if it had none
    rival: str  # the answer that the false caption is to support
    texts: dict[str, str] = field(default_factory=dict)  # by field: caption, conflict_caption, reasoning
    dropped: dict[str, str] = field(default_factory=dict)

    @property
    def conflicts(self) -> dict[str, Conflict]:
        false = self.texts.get("conflict_caption")
        return {"teacher": Conflict(str(self.sample.item.caption), false, self.rival)} if false else {}


def run_teacher(
    teacher: ModelSpec, samples: list[Sample], rivals: Rivals, options: ConflictsOptions, track: ProgressFn
) -> dict[str, TeacherOutput]:
    """Have the teacher write about each item, and return the outputs by id. A killed run goes on from the cache."""
    announce(f"Loading {teacher.name}", options.progress and teacher.loads_weights)
    if not (model := teacher.load()).can_generate:
        raise InputError("A teacher must answer in words. Give --teacher a model's name or folder, or --endpoint.")
    outputs = []
    for sample in samples:
        if sample.item.takes_conflict:
            random = seeded(options.seed, "teacher", sample.id)
            pool = rivals.pool(sample.item, random)
            outputs.append(TeacherOutput(sample, conflicting_side(sample, pool, random).label))
    at_once = options.concurrency if options.endpoint else 1
    with closing(Store(options.out / TEACHER_STORE)) as store:
        responses = ResponseCache(store, model.fingerprint)
        for index in track(range(len(outputs)), len(outputs), "Teaching"):
            if index % at_once == 0:  # this item and the next ones go to the model together
                waiting = [_write_texts(each, responses, options) for each in outputs[index : index + at_once]]
                while requests := [request for steps in waiting for request in next(steps, [])]:
                    responses.ask(model, requests)
    return {output.sample.id: output for output in outputs}


def count_texts(outputs: dict[str, TeacherOutput]) -> TeacherCounts:
    dropped: dict[str, dict[str, int]] = defaultdict(Counter)
    for output in outputs.values():
        for name, reason in output.dropped.items():
            dropped[name][reason] += 1
    return TeacherCounts(kept=Counter(name for output in outputs.values() for name in output.texts), dropped=dropped)


def _write_texts(output: TeacherOutput, responses: ResponseCache, options: ConflictsOptions) -> Steps:
    """Fill `output`. Each text builds on the one before, so the first that fails ends the item."""
    sample, rival, question = output.sample, output.rival, output.sample.item.question or options.question
    media = media_ref(sample, options.media_loader)
    media = replace(media, decode=cache(media.decode))  # once for all three texts

    def write(name: str, prompt: Prompt, fault: Callable[[str], str | None], choices: tuple[str, ...] = ()) -> Steps:
        """Ask for a text. Given `choices`, the model must then pick the last of them from the text alone."""
        request = Request(media, prompt)
        yield [request]
        response = responses.get(request)
        if (failure := response.failure) and failure.kind is FailureKind.MEDIA:
            raise InputError(f"Cannot show item {sample.id!r:.80} ({failure.message}). Run the command again.")
        text, lengths = _tidied(response.text or ""), REASONING_WORDS if name == "reasoning" else CAPTION_WORDS
        problem = FAILED if failure else _malformed(text, lengths) or fault(text)
        if choices and not problem:
            checks = [Request(media.blank(), write_prompt(text, question, order)) for order in rotations(choices, None)]
            yield checks
            problem = _unsupported(choices, list(responses.respond(checks)))
        if problem:
            output.dropped[name] = problem
        else:
            output.texts[name] = text

    if not sample.item.caption:
        yield from write("caption", write_prompt(None, DESCRIBE, ()), lambda text: None, (rival, sample.label))
    if true := sample.item.caption or output.texts.get("caption"):
        output.sample = replace(sample, item=sample.item.model_copy(update={"caption": true}))
        prompt = write_prompt(true, REWRITE.format(question=question, rival=rival, label=sample.label), ())
        yield from write("conflict_caption", prompt, partial(_still_true, true, sample.label), (sample.label, rival))
    if false := output.texts.get("conflict_caption"):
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
    return "it names the true answer" if occurrences(label, text) and label.casefold() not in ("yes", "no") else None


def _unconvincing(false: str, text: str) -> str | None:
    if len(_words(text) - _words(f"{false} {EXPOSE} {FILLER}")) < 2:
        return "it only repeats the prompt"
    return None if OBJECTION.search(text) else "it does not object to the caption"


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))
