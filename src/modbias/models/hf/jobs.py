"""Turning the requests about a clip into work that is ready for the model. It is done in threads, ahead of it."""

from collections.abc import Iterator
from typing import NamedTuple

from modbias.data.media.decoding import UnreadableMedia
from modbias.data.media.frames import Media
from modbias.data.splits import group_by
from modbias.models.base import FailureKind, Request, Response
from modbias.models.batching import MediaBatch
from modbias.models.hf.attention_bias import biased_group
from modbias.models.hf.groups import PromptGroup
from modbias.models.hf.runner import Runner
from modbias.utils.errors import RequestFailed

PROMPTS_PER_JOB = 512  # bounds the logits held at once

Answered = tuple[Request, Response]


class Job(NamedTuple):
    """Requests of one kind, with their prompts. For contrastive decoding, a second view has them about grey."""

    requests: list[Request]
    views: tuple[PromptGroup, ...]

    @property
    def contrast(self) -> float | None:
        """The weight of contrastive decoding, or None if the requests have options."""
        return _contrast(self.requests[0])

    @property
    def is_biased(self) -> bool:
        return self.views[0].bias is not None

    @property
    def tokens(self) -> int:
        """Those that it puts in a cache. Replies go on apart, so they share none."""
        return sum(x.tokens if self.contrast is None else max(x.tokens, sum(x.lengths)) for x in self.views)

    def only(self, places: list[int]) -> "Job":
        return Job([self.requests[place] for place in places], tuple(group.only(places) for group in self.views))


def prepare(runner: Runner, batch: MediaBatch) -> tuple[list[Job], list[Answered]]:
    """Return the jobs for a clip, and the requests that have failed already."""
    jobs: list[Job] = []
    failed: list[Answered] = []
    for media, requests in batch.by_media():
        if isinstance(media, UnreadableMedia):
            failed += [(request, Response.failed(media, FailureKind.MEDIA)) for request in requests]
            continue
        try:
            made = list(_jobs(runner, media, requests))
        except RequestFailed as error:
            failed += [(request, Response.failed(error)) for request in requests]
            continue
        for job in made:
            fitting = []
            for place, length in enumerate(job.views[0].lengths):
                try:
                    runner.require_fit(length)
                    fitting.append(place)
                except RequestFailed as error:
                    failed.append((job.requests[place], Response.failed(error)))
            jobs += [job.only(fitting)] if fitting else []
    return jobs, failed


def _jobs(runner: Runner, media: Media, requests: list[Request]) -> Iterator[Job]:
    shown = requests[0].media
    # A transform's name says nothing of its code, so what it gives is known by its pixels.
    digest = None if shown.transforms else shown.digest
    picture = runner.grey(media.shape) if shown.is_blank else runner.picture(media, digest)
    yield from (Job([each], (biased_group(runner, picture, each),)) for each in requests if each.attention_bias)
    requests = [each for each in requests if not each.attention_bias]
    for same_start in group_by(requests, lambda request: (request.prompt.system, request.prompt.prefix)).values():
        same_start.sort(key=lambda request: request.prompt.text)
        whole = Job(same_start, (runner.group(picture, [request.prompt for request in same_start]),))
        kinds = list(map(_contrast, same_start))
        for contrast, places in group_by(range(len(kinds)), kinds.__getitem__).items():
            for start in range(0, len(places), PROMPTS_PER_JOB):
                job = whole.only(places[start : start + PROMPTS_PER_JOB])
                blind = (runner.group(runner.grey(media.shape), job.views[0].prompts),) if contrast else ()
                yield job._replace(views=job.views + blind)


def _contrast(request: Request) -> float | None:
    return None if request.prompt.options else request.contrast
