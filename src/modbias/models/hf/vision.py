"""Encoding pictures in batches, each picture once."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import torch
from cachetools import LRUCache
from transformers.modeling_outputs import BaseModelOutputWithPooling

from modbias.data.splits import group_by
from modbias.models.hf.chat import Inputs, of_media
from modbias.models.hf.feature_cache import FeatureCache
from modbias.models.hf.groups import padded_batches, shapes
from modbias.models.hf.runtime import contiguous_patches

BYTES_IN_MEMORY = 2**28
VALUES_PER_TOKEN = 4 * 3 * 16**2  # a tower's token is a patch, and costs a fraction of a language model's


class Encoding(NamedTuple):
    """What a language model gets of some pictures."""

    kind: str  # "image" or "video"
    levels: list[Any]  # the projector's output, then any for deeper layers. Each is a tensor or a list, by picture.

    @classmethod
    def joined(cls, parts: Sequence["Encoding"]) -> "Encoding":
        levels = zip(*(part.levels for part in parts), strict=True)
        return cls(parts[0].kind, [list(chain(*x)) if isinstance(x[0], list) else torch.cat(x) for x in levels])

    @classmethod
    def from_tensors(cls, tensors: Inputs) -> "Encoding":
        levels: dict[str, Any] = defaultdict(list)
        for name in sorted(tensors):
            kind, level, *place = name.split()
            levels[level] = [*levels[level], tensors[name]] if place else tensors[name]
        return cls(kind, list(levels.values()))

    def tensors(self) -> Inputs:
        named: Inputs = {}
        for number, level in enumerate(self.levels):
            name = f"{self.kind} {number:03}"
            named |= {f"{name} {n:06}": x for n, x in enumerate(level)} if isinstance(level, list) else {name: level}
        return named

    def part(self, place: int, parts: int) -> "Encoding":
        """Copy one of several equal parts. A view would keep the others alive."""
        if any(len(level) % parts for level in self.levels):
            raise ValueError("the vision tower's output cannot be divided among the pictures")
        cut = (level[len(level) // parts * place : len(level) // parts * (place + 1)] for level in self.levels)
        return Encoding(self.kind, [[y.clone() for y in x] if isinstance(x, list) else x.clone() for x in cut])

    def as_input(self) -> dict[str, Any]:
        output: Any = BaseModelOutputWithPooling(pooler_output=self.levels[0])
        output.deepstack_features = self.levels[1:] or None
        return {"mm_encoder_outputs": {self.kind: output}}


class VisionEncoder:
    """A model's vision tower and projector. Their latest outputs are kept in memory, and all of them on any `disk`."""

    def __init__(self, model: Any, placed: Callable[[Inputs], Inputs]) -> None:
        self.model, self.placed = model, placed
        self.disk: FeatureCache | None = None
        self.memory: LRUCache[str, Encoding] = LRUCache(BYTES_IN_MEMORY, _size)

    def encode(self, pictures: Mapping[str, Inputs], budget: int) -> dict[str, Encoding]:
        """Return the encoding of each named output of the processor."""
        found = {name: known for name in pictures if (known := self._find(name))}
        missing = {name: of_media(inputs) for name, inputs in pictures.items() if name not in found}
        for batch in picture_batches(missing, budget):
            encoded = self._run([self.placed(missing[name]) for name in batch])
            found |= {name: encoded.part(place, len(batch)) for place, name in enumerate(batch)}
        for name in missing if self.disk else ():
            tensors = {part: each.cpu() for part, each in found[name].tensors().items()}
            if self.disk and all(each.isfinite().all() for each in tensors.values()):
                self.disk[name] = tensors
        for name, encoding in found.items():
            with suppress(ValueError):  # it is larger than the whole cache
                self.memory[name] = encoding
        return found

    def _find(self, name: str) -> Encoding | None:
        if name not in self.memory and self.disk and (stored := self.disk.get(name)):
            return Encoding.from_tensors({part: each.to(self.model.device) for part, each in stored.items()})
        return self.memory.get(name)

    def _run(self, rows: list[Inputs]) -> Encoding:
        kind = "video" if "pixel_values_videos" in rows[0] else "image"
        tower = getattr(self.model.base_model, f"get_{kind}_features")
        wanted = inspect.signature(tower).parameters.keys() & rows[0].keys()
        with contiguous_patches(self.model):
            output = tower(**{name: _joined([row[name] for row in rows]) for name in wanted}, return_dict=True)
        levels = [output.pooler_output, *(output.get("deepstack_features") or ())]
        return Encoding(kind, [level if isinstance(level, torch.Tensor) else list(level) for level in levels])


def _joined(tensors: list[torch.Tensor]) -> torch.Tensor:
    return torch.cat(tensors) if tensors[1:] else tensors[0].contiguous()  # pixels are too large to copy for nothing


def picture_batches(pictures: Mapping[str, Inputs], budget: int) -> Iterator[list[str]]:
    """Batch the names of outputs of the processor that can be stacked."""
    for alike in group_by(pictures, lambda name: shapes(pictures[name])).values():
        yield from padded_batches(alike, lambda name: _tokens(pictures[name]), budget)


def _tokens(inputs: Inputs) -> int:
    return max(value.numel() for value in inputs.values()) // VALUES_PER_TOKEN


def _size(encoding: Encoding) -> int:
    return sum(each.nbytes for each in encoding.tensors().values())
