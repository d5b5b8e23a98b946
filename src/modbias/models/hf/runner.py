"""A model with its processor: preparing prompts for it, and running it on a batch."""

import inspect
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import lru_cache
from typing import Any

import torch
from cachetools import LRUCache

from modbias.data.media.frames import Media, Shape
from modbias.models.hf.chat import ChatProcessor, Inputs, SharedPrefix, of_media, without_pixels
from modbias.models.hf.faults import is_out_of_memory
from modbias.models.hf.feature_cache import FeatureCache
from modbias.models.hf.features import VisionFeatures, extract_features
from modbias.models.hf.fused import FusedModel
from modbias.models.hf.groups import Picture, PromptGroup
from modbias.models.hf.prefix_tree import batch_size
from modbias.models.hf.runtime import contiguous_patches
from modbias.models.hf.vision import Encoding, VisionEncoder, picture_batches
from modbias.models.prompts import Prompt
from modbias.utils.errors import RequestFailed, first_line
from modbias.utils.storage import key

# How far the letters' log-probabilities may be from the plain pass, on average. Coarser number types round more.
TOLERANCES = {torch.float32: 1e-3, torch.float16: 0.08, torch.bfloat16: 0.5}
GREYS = 8  # how many of the latest are remembered


class Runner:
    """Runs a model. `budget` is the most tokens in one pass. `picture`, `grey` and `group` may be called in threads."""

    def __init__(self, model: Any, chat: ChatProcessor, fused: FusedModel | None = None) -> None:
        self.model, self.chat, self.fused = model, chat, fused
        self.config = model.config.get_text_config()
        self.budget = batch_size(model.device.type)
        takes_encodings = "mm_encoder_outputs" in inspect.signature(model.forward).parameters
        self.encoder = VisionEncoder(model, self.placed) if takes_encodings else None
        self.feature_cache: FeatureCache | None = None
        self.grey_prefixes: LRUCache[object, Any] = LRUCache(GREYS)  # their keys and values
        self._features: LRUCache[str, VisionFeatures] = LRUCache(GREYS)
        self._divides = True  # whether a batch's features can be divided among its pictures
        self.grey = lru_cache(GREYS)(self._grey)
        self._grey_inputs = lru_cache(GREYS)(lambda shape, *words: chat.prefix_inputs(Media.grey(shape), *words))

    @property
    def tolerance(self) -> float:
        return TOLERANCES.get(self.model.dtype, TOLERANCES[torch.float32])

    def picture(self, media: Media, digest: str | None = None) -> Picture:
        digest = digest or media.digest()
        return Picture(media, digest, key(digest, self.chat.options))

    def group(self, picture: Picture, prompts: list[Prompt]) -> PromptGroup:
        """Process and tokenize prompts that have the same system message and prefix."""
        prefix, system = prompts[0].prefix, prompts[0].system
        try:
            suffixes = self.chat.suffixes(picture.media, prefix, [prompt.text for prompt in prompts], system)
            shared = SharedPrefix(self._prefix(picture, prefix, system), suffixes)
        except RequestFailed:
            raise
        except Exception as error:  # a processor can refuse in any way it likes, and still take whole prompts
            if is_out_of_memory(error):
                raise
            return PromptGroup(picture, prompts, first_line(error))
        return PromptGroup(picture, prompts, shared)

    def placed(self, inputs: dict[str, Any]) -> dict[str, Any]:
        device, dtype = self.model.device, self.model.dtype
        return inputs | {
            name: value.to(device).to(dtype if value.is_floating_point() else value.dtype)
            for name, value in inputs.items()
            if isinstance(value, torch.Tensor)
        }

    def forward(self, inputs: dict[str, Any], **options: Any) -> Any:
        with contiguous_patches(self.model) if "pixel_values" in inputs else nullcontext():
            return self.model(**self.placed(inputs), **{"logits_to_keep": 1, "use_cache": False} | options)

    def logits_at(self, places: Sequence[tuple[int, int]], inputs: Inputs, **options: Any) -> torch.Tensor:
        """Run a batch, and compute logits only at some rows and columns. `logits_to_keep` is the same for all rows."""
        rows, columns = torch.tensor(places, device=self.model.device).T

        def pick(module: object, arguments: tuple[torch.Tensor]) -> tuple[torch.Tensor]:
            (hidden,) = arguments
            return (hidden[rows.to(hidden.device), columns.to(hidden.device)][None],)

        with self.model.get_output_embeddings().register_forward_pre_hook(pick):
            logits: torch.Tensor = self.forward(inputs, logits_to_keep=0, **options).logits
        return logits[0] if logits.shape[:2] == (1, len(places)) else logits[rows, columns]

    def encode(self, pictures: Sequence[Picture], rows: Sequence[Inputs]) -> dict[str, Encoding]:
        """The encodings of some pictures by name, given the processor's output. None if the model takes only pixels."""
        named = {picture.processed: row for picture, row in zip(pictures, rows, strict=True)}
        return self.encoder.encode(named, self.budget) if self.encoder else {}

    def batch(
        self, pictures: Sequence[Picture], rows: Sequence[Inputs], encoded: dict[str, Encoding]
    ) -> dict[str, Any]:
        """Stack rows of one length, with what is `encoded` in place of their pixels."""
        names = without_pixels(rows[0]) if encoded else rows[0]
        inputs = {name: torch.cat([row[name] for row in rows]) for name in names}
        return (
            inputs | Encoding.joined([encoded[each.processed] for each in pictures]).as_input() if encoded else inputs
        )

    def features(self, pictures: Sequence[Picture], rows: Sequence[Inputs]) -> list[VisionFeatures]:
        """The projector's input for some pictures: from memory, from disk, or else computed in batches."""
        found = {each.processed: known for each in pictures if (known := self._known_features(each))}
        missing = {x.processed: (x, row) for x, row in zip(pictures, rows, strict=True) if x.processed not in found}
        found |= self.extract({name: row for name, (_, row) in missing.items()})
        if self.feature_cache:
            for name, (picture, _) in missing.items():
                self.feature_cache[picture.digest] = vars(found[name])
        self._features.update(found)
        return [found[each.processed] for each in pictures]

    def extract(self, rows: Mapping[str, Inputs]) -> dict[str, VisionFeatures]:
        """Run the vision tower on named outputs of the processor, in batches if its output can be divided again."""
        found: dict[str, VisionFeatures] = {}
        for batch in picture_batches(rows, self.budget if self._divides else 0):
            stacked = {name: torch.cat([rows[each][name] for each in batch]) for name in rows[batch[0]]}
            try:
                found.update(zip(batch, extract_features(self.model, self.placed(stacked)), strict=True))
            except Exception:  # too little memory, or an architecture that refuses in any way it likes
                if len(batch) == 1:
                    raise
                self._divides = False
                break
        return found if len(found) == len(rows) else found | self.extract({x: rows[x] for x in rows if x not in found})

    def _known_features(self, picture: Picture) -> VisionFeatures | None:
        if picture.processed in self._features or not self.feature_cache:
            return self._features.get(picture.processed)
        return VisionFeatures(**stored) if (stored := self.feature_cache.get(picture.digest)) else None

    def require_fit(self, tokens: int) -> None:
        if tokens > (limit := getattr(self.config, "max_position_embeddings", None) or tokens):
            raise RequestFailed(f"a prompt of {tokens:,} tokens is past the model's limit of {limit:,}")

    def shared_prefix(self, media: Media, prompts: Sequence[Prompt]) -> SharedPrefix:
        shared = self.chat.shared_prefix(media, prompts)
        self.require_fit(shared.length + max(map(len, shared.suffixes)))
        return shared

    def whole(self, media: Media, prompt: Prompt) -> Inputs:
        inputs = self.chat.inputs(media, prompt.prefix, prompt.text, prompt.system)
        self.require_fit(inputs["input_ids"].shape[1])
        return inputs

    def _grey(self, shape: Shape) -> Picture:
        media, tensors = Media.grey(shape), of_media(self.chat.inputs(Media.grey(shape), "", "A")).items()
        processed = key({name: (x.shape, x.contiguous().view(torch.uint8).numpy()) for name, x in tensors})
        return Picture(media, media.digest(), processed, is_grey=True)

    def _prefix(self, picture: Picture, prefix: str, system: str) -> Inputs:
        if picture.is_grey:
            return self._grey_inputs(picture.media.shape, prefix, system)
        return self.chat.prefix_inputs(picture.media, prefix, system)
