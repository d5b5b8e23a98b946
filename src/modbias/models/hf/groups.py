"""Prompts in groups that share a start, and batches of them that are sized by tokens."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

import torch

from modbias.data.media.frames import Media
from modbias.models.hf.chat import Inputs, SharedPrefix
from modbias.models.hf.prefix_tree import tree_size
from modbias.models.prompts import Prompt

T = TypeVar("T")

PADDING = 1 / 8  # of the budget: about what another pass would cost
TYPICAL_PROMPT = 256  # tokens


@dataclass(frozen=True, eq=False)
class Picture:
    """Some media, and the names under which what is computed from it is kept."""

    media: Media
    digest: str
    processed: str  # equal where the processor's output is. It makes one picture of greys of many shapes.
    is_grey: bool = False


@dataclass(frozen=True, eq=False)
class PromptGroup:
    """Prompts about one picture or video that have the same system message and prefix."""

    picture: Picture
    prompts: list[Prompt]
    split: SharedPrefix | str  # or the reason why the prompts cannot be split after the media
    bias: torch.Tensor | None = None  # added to the logits with which the suffixes attend to each token of the prefix
    tokens: int = field(init=False)  # in the tree, with its prefix

    def __post_init__(self) -> None:
        split = self.split
        tokens = sum(self.lengths) if isinstance(split, str) else split.length + tree_size(split.suffixes)
        object.__setattr__(self, "tokens", tokens)

    @property
    def shared(self) -> SharedPrefix:
        if isinstance(self.split, str):
            raise ValueError(self.split)
        return self.split

    @property
    def lengths(self) -> list[int]:
        """The tokens of each whole prompt. Without a split they are a guess."""
        if isinstance(self.split, str):
            return [TYPICAL_PROMPT] * len(self.prompts)
        return [self.split.length + len(suffix) for suffix in self.split.suffixes]

    @property
    def recurs(self) -> bool:
        """Whether other clips are likely to have the same prefix."""
        first = self.prompts[0]
        has_caption = self.bias is not None or (first.caption and first.caption in first.system + first.prefix)
        return self.picture.is_grey and not has_caption

    def only(self, places: Sequence[int]) -> Self:
        split = self.split
        if not isinstance(split, str):
            split = replace(split, suffixes=[split.suffixes[place] for place in places])
        return replace(self, prompts=[self.prompts[place] for place in places], split=split)


def padded_batches(rows: Iterable[T], length: Callable[[T], int], budget: int) -> Iterator[list[T]]:
    """Batch rows of about one length, longest first, up to `budget` tokens with their padding."""
    batch: list[T] = []
    padding = 0
    for row in sorted(rows, key=length, reverse=True):
        width = length(batch[0] if batch else row)
        padding += width - length(row)
        if batch and (width * (len(batch) + 1) > budget or padding > PADDING * budget):
            yield batch
            batch, padding = [], 0
        batch.append(row)
    if batch:
        yield batch


def filled_batches(rows: Iterable[T], size: Callable[[T], int], budget: int) -> Iterator[list[T]]:
    """Batch rows in their order, until each batch has `budget` tokens."""
    batch: list[T] = []
    total = 0
    for row in rows:
        batch.append(row)
        if (total := total + size(row)) >= budget:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def shapes(inputs: Inputs) -> tuple[object, ...]:
    return tuple((name, value.shape) for name, value in inputs.items())
