"""Grouping a stream of requests by the media that they show, with each clip decoded once and ahead of the model."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import NamedTuple, TypeVar

from modbias.data.media.decoding import UnreadableMedia
from modbias.data.media.frames import Media
from modbias.data.splits import group_by
from modbias.models.base import FailureKind, Model, Request, Response
from modbias.utils.threads import map_ahead, worker_count

R = TypeVar("R")


class MediaBatch(NamedTuple):
    """Consecutive requests about one clip, and that clip's pixels or the reason why there are none."""

    requests: list[Request]
    clip: Media | UnreadableMedia

    def by_media(self) -> Iterator[tuple[Media | UnreadableMedia, list[Request]]]:
        """Yield each version of the clip that is shown, with its requests. Grey ones come last."""
        groups = group_by(self.requests, lambda request: request.media.transforms)
        for requests in sorted(groups.values(), key=lambda group: group[0].media.is_blank):
            shown = requests[0].media
            media = Media.grey(shown.shape) if shown.is_blank else self.clip
            yield shown.show(media) if isinstance(media, Media) else media, requests

    def detached(self) -> list[Request]:
        """Copy the requests so that they carry the pixels, and can be sent to a machine that lacks the files."""
        decode = partial(_unpack, self.clip)
        return [replace(request, media=replace(request.media, decode=decode)) for request in self.requests]


def media_batches(requests: Iterable[Request], ahead: int = 1) -> Iterator[MediaBatch]:
    """Group requests by clip, while threads decode the next `ahead` clips."""
    return map_ahead(_decoded, _by_clip(requests), ahead)


def prepared_batches(requests: Iterable[Request], prepare: Callable[[MediaBatch], R], ahead: int) -> Iterator[R]:
    """Group requests by clip, while threads decode and `prepare` the next `ahead` clips."""
    return map_ahead(lambda group: prepare(_decoded(group)), _by_clip(requests), ahead, min(ahead, worker_count()))


class BatchModel(Model):
    """A model that answers all the requests about one picture or video at once."""

    def respond(self, requests: Iterable[Request]) -> Iterator[tuple[Request, Response]]:
        for batch in media_batches(requests):
            for media, group in batch.by_media():
                if isinstance(media, UnreadableMedia):
                    yield from ((request, Response.failed(media, FailureKind.MEDIA)) for request in group)
                    continue
                if with_options := [request for request in group if request.prompt.options]:
                    yield from zip(with_options, self.choose(media, with_options), strict=True)
                yield from ((request, self.generate(media, request)) for request in group if not request.prompt.options)

    @abstractmethod
    def choose(self, media: Media, requests: Sequence[Request]) -> list[Response]:
        """Answer requests that have options."""

    @abstractmethod
    def generate(self, media: Media, request: Request) -> Response:
        """Answer one request in words."""


def _by_clip(requests: Iterable[Request]) -> Iterator[list[Request]]:
    return (list(group) for _, group in groupby(requests, lambda request: request.media.decode))


def _decoded(requests: list[Request]) -> MediaBatch:
    first = requests[0].media
    if all(request.media.is_blank for request in requests):
        return MediaBatch(requests, Media.grey(first.shape))
    try:
        return MediaBatch(requests, first.decode())
    except UnreadableMedia as error:
        return MediaBatch(requests, error)


def _unpack(clip: Media | UnreadableMedia) -> Media:
    if isinstance(clip, UnreadableMedia):
        raise clip
    return clip
