"""Ways to compute the next-token logits of many prompts, fastest first."""

import copy
import inspect
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from cachetools import LRUCache
from transformers import DynamicCache

from modbias.data.media.frames import Media
from modbias.models.hf.chat import ChatProcessor, Inputs, SharedPrefix, is_per_token
from modbias.models.hf.features import FeatureCache, VisionFeatures, extract_features, require_tree
from modbias.models.hf.fused import FusedModel, TokenizedExample
from modbias.models.hf.prefix_tree import pack_size, pack_tree
from modbias.models.hf.runtime import contiguous_patches
from modbias.models.prompts import Prompt
from modbias.utils.errors import RequestFailed
from modbias.utils.storage import key

# How far a letter's log-probability may differ from the plain pass. Coarser number types round more.
TOLERANCES = {torch.float32: 1e-3, torch.float16: 0.05, torch.bfloat16: 0.3}


class Runner:
    """Runs a model, and caches the encodings and prefixes of the latest clip and of its grey."""

    def __init__(self, model: Any, chat: ChatProcessor, fused: FusedModel | None = None) -> None:
        self.model, self.chat, self.fused = model, chat, fused
        self.config = model.config.get_text_config()
        self.takes_encodings = "mm_encoder_outputs" in inspect.signature(model.forward).parameters
        self.encodings: LRUCache[str, Any] = LRUCache(maxsize=2)
        self.prefix_caches: LRUCache[str, Any] = LRUCache(maxsize=4)
        self.feature_cache: LRUCache[str, Inputs] | FeatureCache = LRUCache(maxsize=2)

    @property
    def tolerance(self) -> float:
        return TOLERANCES.get(self.model.dtype, TOLERANCES[torch.float32])

    def placed(self, inputs: Inputs) -> Inputs:
        return {
            name: value.to(self.model.device, self.model.dtype if value.is_floating_point() else None)
            for name, value in inputs.items()
        }

    def forward(self, inputs: Inputs, **options: Any) -> Any:
        return self.model(**self.placed(inputs), **{"logits_to_keep": 1, "use_cache": False} | options)

    def forward_with_pictures(self, inputs: Inputs, reuse: bool = True, **options: Any) -> Any:
        """Run the model. With `reuse`, pictures that it has just encoded skip the vision tower."""
        pixels = _digest({name: value for name, value in inputs.items() if not is_per_token(value, inputs)})
        if reuse and self.takes_encodings and (encodings := self.encodings.get(pixels)):
            inputs = {name: value for name, value in inputs.items() if not name.startswith("pixel_values")}
            return self.forward(inputs, mm_encoder_outputs=dict(encodings), **options)
        with contiguous_patches(self.model) if reuse else nullcontext():
            output = self.forward(inputs, **options)
        self.encodings[pixels] = {
            kind: found for kind in ("image", "video") if (found := output.get(f"{kind}_outputs"))
        }
        return output

    def features(self, media: Media, inputs: Inputs) -> VisionFeatures:
        if (known := self.feature_cache.get(name := media.digest())) is None:
            known = self.feature_cache[name] = vars(extract_features(self.model, self.placed(inputs)))
        return VisionFeatures(**known)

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


def fused_tree(runner: Runner, media: Media, prompts: Sequence[Prompt]) -> list[torch.Tensor]:
    """Run the pass that training uses, from the vision tower's output on."""
    assert runner.fused
    shared = runner.shared_prefix(media, prompts)
    if shared.has_token_types:
        raise ValueError("the model places or masks visual tokens in a way of its own")
    features, start = runner.features(media, shared.inputs), shared.inputs["input_ids"][0].tolist()
    examples = [TokenizedExample(features, start + suffix) for suffix in shared.suffixes]
    return [rows[0] for rows in runner.fused.logits(examples)]


def tree(runner: Runner, media: Media, prompts: Sequence[Prompt]) -> list[torch.Tensor]:
    """Run the prefix once, then every shared token once, under a mask that hides the branches from each other."""
    shared = runner.shared_prefix(media, prompts)
    require_tree(runner.model, shared.length + max(map(len, shared.suffixes)))
    if (name := _digest(shared.inputs)) not in runner.prefix_caches:
        output = runner.forward_with_pictures(shared.inputs, use_cache=True)
        # Models that place pictures on several axes go on counting from another position.
        shift = getattr(runner.model.base_model, "rope_deltas", None)
        runner.prefix_caches[name] = output.cache, shared.length + (0 if shift is None else int(shift))
    cache, first_position = runner.prefix_caches[name]

    device = runner.model.device
    picture_layers = getattr(runner.config, "cross_attention_layers", ())  # these cache no text
    logits: dict[int, torch.Tensor] = {}
    for pack in pack_tree(shared.suffixes, pack_size(device.type)):
        kept = torch.tensor([*range(shared.length), *(shared.length + slot for slot in pack.kept)], device=device)
        cache = DynamicCache(
            (layer.keys, layer.values)
            if index in picture_layers
            else (layer.keys.index_select(-2, kept), layer.values.index_select(-2, kept))
            for index, layer in enumerate(cache.layers)
        )
        mask = torch.where(torch.from_numpy(pack.visible()), 0.0, torch.finfo(runner.model.dtype).min)
        inputs = shared.continued(pack.tokens) | {
            "position_ids": torch.tensor([pack.positions]) + first_position,
            "attention_mask": torch.nn.functional.pad(mask, (shared.length, 0))[None, None],
        }
        ends = torch.tensor(pack.ends, device=device)
        rows = runner.forward(inputs, cache=cache, use_cache=True, logits_to_keep=ends).logits[0]
        # Some models ignore logits_to_keep.
        logits.update(zip(pack.paths, rows if len(rows) == len(ends) else rows[ends], strict=True))
    return [logits[index] for index in range(len(prompts))]


def copied_prefix(runner: Runner, media: Media, prompts: Sequence[Prompt]) -> list[torch.Tensor]:
    """Run the prefix once, and each suffix on a copy of its cache."""
    shared = runner.shared_prefix(media, prompts)
    cache = runner.forward_with_pictures(shared.inputs, use_cache=True).cache
    suffixes = map(shared.continued, shared.suffixes)
    return [_last(runner.forward(suffix, cache=copy.deepcopy(cache), use_cache=True)) for suffix in suffixes]


def whole_prompts(runner: Runner, media: Media, prompts: Sequence[Prompt]) -> list[torch.Tensor]:
    """Encode the pictures once, and run each prompt whole."""
    return [_last(runner.forward_with_pictures(runner.whole(media, prompt))) for prompt in prompts]


def plain(runner: Runner, media: Media, prompts: Sequence[Prompt]) -> list[torch.Tensor]:
    """Reuse nothing. The engines above are checked against this one."""
    return [_last(runner.forward_with_pictures(runner.whole(media, prompt), reuse=False)) for prompt in prompts]


def generate(runner: Runner, media: Media, prompts: Sequence[Prompt]) -> list[torch.Tensor]:
    """Generate one token, where `forward` needs more than a prompt: encoder-decoders, tuned prompts, remote code."""
    options = {"max_new_tokens": 1, "do_sample": False, "num_beams": 1}
    options |= {"output_logits": True, "return_dict_in_generate": True}
    wholes = (runner.placed(runner.whole(media, prompt)) for prompt in prompts)
    return [runner.model.generate(**inputs, **options).logits[0][0] for inputs in wholes]


# An engine takes prompts that have the same system message and prefix.
Engine = Callable[[Runner, Media, Sequence[Prompt]], list[torch.Tensor]]
ENGINES: dict[str, Engine] = {
    "fused-tree": fused_tree,
    "tree": tree,
    "copied-prefix": copied_prefix,
    "whole-prompts": whole_prompts,
    "plain": plain,
    "generate": generate,
}


def _last(output: Any) -> torch.Tensor:
    """Copy the last position's logits. A view would keep all the others alive."""
    return torch.clone(output.logits[0, -1])


def _digest(tensors: Inputs) -> str:
    return key({name: (value.shape, value.contiguous().view(torch.uint8).numpy()) for name, value in tensors.items()})
