"""Changes that are made to media before a model sees it, and references to media that is not decoded yet."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from modbias.data.media.frames import Media, Shape
from modbias.utils.storage import key


class Transform(ABC):
    """A change to media. Subclass it as a frozen dataclass whose fields are JSON values.

    The cache key covers the class's name and its fields, so the result must depend on nothing but those and the media.
    """

    @abstractmethod
    def __call__(self, media: Media) -> Media:
        """Return the changed media, and leave the given pictures as they are."""


@dataclass(frozen=True)
class Grey(Transform):
    """Replace every picture with plain grey, so that only the shape is left."""

    def __call__(self, media: Media) -> Media:
        return Media.grey(media.shape)


GREY = Grey()


@dataclass(frozen=True)
class MediaRef:
    """What a request shows: a clip that can be decoded when it is needed, and the transforms to apply to it."""

    digest: str  # of the clip's pixels
    shape: Shape
    decode: Callable[[], Media] = field(repr=False)  # raises `UnreadableMedia`
    transforms: tuple[Transform, ...] = ()

    @classmethod
    def of(cls, media: Media) -> Self:
        """Refer to media that is in memory."""
        return cls(media.digest(), media.shape, lambda: media)

    @cached_property
    def key(self) -> str:
        """A digest that is equal for equal pixels. Grey pictures of one shape share it, whichever clip they hide."""
        steps = [(type(each).__module__, type(each).__qualname__, vars(each)) for each in self.transforms]
        return key(self.shape if self.is_blank else self.digest, steps)

    @property
    def is_blank(self) -> bool:
        """Whether nothing of the clip's pixels is left, so that it need not be decoded."""
        return GREY in self.transforms

    def show(self, clip: Media) -> Media:
        """Apply the transforms to the decoded clip."""
        for transform in self.transforms:
            clip = transform(clip)
        return clip

    def then(self, *transforms: Transform) -> Self:
        return replace(self, transforms=(*self.transforms, *transforms)) if transforms else self

    def blank(self) -> Self:
        """Refer to grey in the clip's shape."""
        return replace(self, transforms=(GREY,))
