"""A visit: everything that is asked about one clip, and about grey in its shape."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from modbias.data.media.decoding import UnreadableMedia
from modbias.data.media.frames import Media, MediaLoader, Shape
from modbias.data.sampling import Sample, reload_media
from modbias.evaluation.conditions import inputs, queries
from modbias.evaluation.config import AuditConfig
from modbias.evaluation.trials import Trial
from modbias.models.base import Reply, Score, Scorer
from modbias.models.cache import UNREADABLE
from modbias.models.parsing.answers import parse_answer
from modbias.models.prompts import Prompt
from modbias.utils.errors import InputError, RequestFailed, first_line

Batch = dict[str, Prompt]  # by query key


@dataclass
class MediaBatch:
    """It holds all that a scorer needs, so that it can be sent to another machine."""

    shape: Shape
    with_media: Batch = field(default_factory=dict)
    with_grey: Batch = field(default_factory=dict)
    media: Media | str = "not decoded"  # or why there is none

    @property
    def keys(self) -> list[str]:
        return [*self.with_media, *self.with_grey]


class Answered(NamedTuple):
    replies: dict[str, Reply]
    details: dict[str, Any]
    fingerprint: str | None


def visiting_order(trials: Sequence[Trial]) -> list[Sample]:
    """Equal shapes, and equal pixels, come one after another, so that a scorer need only remember the last of each."""
    return sorted((trial.own.sample for trial in trials), key=lambda sample: (sample.shape, sample.digest))


def plan_visits(
    trials: Sequence[Trial], order: Sequence[Sample], settings: AuditConfig, wanted: Callable[[str], bool]
) -> Iterator[tuple[Sample, MediaBatch]]:
    """A visit per item, with those of its queries that are `wanted`."""
    involved: dict[str, list[Trial]] = defaultdict(list)
    for trial in trials:
        for item in {trial.own.id, trial.other.id}:
            involved[item].append(trial)
    for sample in order:
        visit = MediaBatch(sample.shape)
        for trial in involved[sample.id]:
            for shown in (shown for shown in inputs(trial) if shown.media.sample is sample):
                batch = visit.with_grey if shown.grey else visit.with_media
                for variant in settings.variants:
                    asked = queries(trial, shown, variant, settings.orders)
                    batch |= {name: query.prompt for query in asked if wanted(name := query.key)}
        yield sample, visit


def decode_for(sample: Sample, visit: MediaBatch, media_loader: MediaLoader) -> MediaBatch:
    if visit.with_media:
        try:
            visit.media = reload_media(sample, media_loader)
        except UnreadableMedia as error:
            visit.media = str(error)
    return visit


def answer(scorer: Scorer, visit: MediaBatch) -> Answered:
    replies = ask_batch(scorer, visit.media, visit.with_media) if visit.with_media else {}
    replies |= ask_batch(scorer, Media.grey(visit.shape), visit.with_grey) if visit.with_grey else {}
    return Answered(replies, getattr(scorer, "details", None) or {}, getattr(scorer, "fingerprint", None))


def ask_batch(scorer: Scorer, media: Media | str, batch: Batch) -> dict[str, Reply]:
    try:
        if isinstance(media, str):
            raise RequestFailed(media)
        given = scorer.score(media, list(batch.values()))
        scores = list(given) if isinstance(given, Iterable) else []
    except RequestFailed as error:
        scores = [error] * len(batch)
    if len(scores) != len(batch):
        raise InputError(f"The scorer gave {len(scores)} answers to {len(batch)} prompts. Return one per prompt.")
    return {query: _reply(score, prompt) for (query, prompt), score in zip(batch.items(), scores, strict=True)}


def _reply(score: Score, prompt: Prompt) -> Reply:
    if isinstance(score, RequestFailed):
        return f"request failed: {first_line(score)}"
    if isinstance(score, str):
        if not score.strip():
            return "empty reply"
        if (chosen := parse_answer(score, prompt.options)) is None:
            return f"{UNREADABLE} {score!r:.120}"
        return [float(index == chosen) for index in range(len(prompt.options))]
    with suppress(TypeError, ValueError):
        probs = [] if score is None else [float(p) for p in score]
        if not any(probs) or any(map(math.isnan, probs)):
            return UNREADABLE
        if len(probs) == len(prompt.options) and min(probs) >= 0 and sum(probs) <= 1.01:
            return probs
    raise InputError(
        f"The scorer answered {len(prompt.options)} options with {score!r:.80}. "
        "Return a list of one probability per option, summing to 1 at most (not logits), or the reply as text."
    )
