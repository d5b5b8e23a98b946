"""A model that writes captions, false captions and the reasoning that exposes them (the thesis's Figure 5)."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field
from functools import partial
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any, NamedTuple

from modbias.conflict_data.facts import mentions
from modbias.data.media.decoding import UnreadableMedia
from modbias.data.media.frames import Media, MediaLoader
from modbias.data.sampling import Sample, reload_media
from modbias.evaluation.visits import ask_batch
from modbias.mitigations.scores import average_orders
from modbias.models.cache import is_failure
from modbias.models.parsing.markup import without_reasoning
from modbias.models.prompts import DESCRIBE, rotations, write_prompt
from modbias.utils.errors import InputError, RequestFailed
from modbias.utils.storage import Store, key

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
class Taught:
    """What passed its checks and, for what did not, why."""

    texts: dict[str, str] = field(default_factory=dict)  # by field: caption, conflict_caption, reasoning
    dropped: dict[str, str] = field(default_factory=dict)


class Teacher:
    def __init__(self, scorer: Any, media_loader: MediaLoader) -> None:
        if not hasattr(scorer, "say"):
            raise InputError("A teacher must answer in words. Give --teacher a model's name or folder, or --endpoint.")
        self.scorer, self.media_loader = scorer, media_loader

    def teach_all(self, assignments: Sequence[Assignment], file: Path, threads: int) -> Iterator[Taught]:
        """In order. Each result is stored as it comes, and a later call asks again only if a request failed."""
        fingerprint = getattr(self.scorer, "fingerprint", None)
        names = [key(sample.digest, sample.item.caption, sample.label, *asked) for sample, *asked in assignments]
        with closing(Store(file)) as store, ThreadPool(threads) as pool:
            store.clear("")  # without a fingerprint, it may be another model by now
            shelf = fingerprint or ""
            left = {
                name: assignment
                for name, assignment in zip(names, assignments, strict=True)
                if not (stored := store.get(shelf, name)) or FAILED in stored["dropped"].values()
            }
            fresh = (pool.imap if threads > 1 else map)(self.teach, list(left.values()))
            for name in names:
                if left.pop(name, None):
                    store.put([(shelf, name, asdict(next(fresh)))])
                yield Taught(**store.get(shelf, name))

    def teach(self, assignment: Assignment) -> Taught:
        """Each text builds on the one before, so the first that fails ends the item."""
        (sample, question, rival), taught = assignment, Taught()
        try:
            media = reload_media(sample, self.media_loader)
        except UnreadableMedia as error:
            raise InputError(f"Cannot show {error}. Run the command again.") from None

        def write(name: str, caption: str | None, request: str, fault: Callable[[str], str | None]) -> str | None:
            try:
                text = _tidied(self.scorer.say(media, write_prompt(caption, request, ()), 0.0))
                found = _malformed(text, REASONING_WORDS if name == "reasoning" else CAPTION_WORDS) or fault(text)
            except RequestFailed:
                text, found = "", FAILED
            (taught.dropped if found else taught.texts)[name] = found or text
            return taught.texts.get(name)

        misreads = partial(self._misreads, Media.grey(media.shape), question)
        true = sample.item.caption or write("caption", None, DESCRIBE, partial(misreads, sample.label, rival))
        if not true:
            return taught
        request = REWRITE.format(question=question, rival=rival, label=sample.label)
        false = write(
            "conflict_caption",
            true,
            request,
            lambda text: _still_true(text, true, sample.label) or misreads(rival, sample.label, text),
        )
        if false:
            write("reasoning", false, EXPOSE, partial(_unconvincing, false))
        return taught

    def _misreads(self, grey: Media, question: str, wanted: str, other: str, caption: str) -> str | None:
        """From the caption alone, the teacher itself must pick the answer that it was written for."""
        prompts = {order[0]: write_prompt(caption, question, order) for order in rotations((other, wanted), None)}
        replies = ask_batch(self.scorer, grey, prompts)
        if any(map(is_failure, replies.values())):
            raise RequestFailed
        judged = average_orders((other, wanted), [(prompts[name].options, reply) for name, reply in replies.items()])
        return None if judged.answer == wanted else "it does not support its answer"


def _tidied(text: str) -> str:
    answer = " ".join(without_reasoning(text).split())
    return re.sub(r"^\W*(new |false )?caption:\W*", "", answer, flags=re.IGNORECASE).strip('"“”* ')


def _malformed(text: str, lengths: range) -> str | None:
    if text.endswith("…") or len(text.split()) not in lengths or len(text) > 20 * lengths.stop:
        return "it is too short, too long or cut off"
    return "it is a refusal" if REFUSAL.search(text) else None


def _still_true(text: str, true: str, label: str) -> str | None:
    if _words(true) <= _words(text) or _words(text) <= _words(true):
        return "it repeats the true caption"
    return "it names the true answer" if mentions(text, label) and label.casefold() not in ("yes", "no") else None


def _unconvincing(false: str, text: str) -> str | None:
    if len(_words(text) - _words(f"{false} {EXPOSE} {FILLER}")) < 2:
        return "it only repeats the prompt"
    return None if OBJECTION.search(text) else "it does not object to the caption"


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))
