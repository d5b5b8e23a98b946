"""Running the prefix trees of many clips at once, each as a row of a padded batch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers import DynamicCache

from modbias.data.splits import group_by
from modbias.models.hf.attention_bias import with_bias
from modbias.models.hf.chat import Inputs, of_media, padded, without_pixels
from modbias.models.hf.features import require_tree
from modbias.models.hf.groups import PromptGroup, padded_batches
from modbias.models.hf.prefix_tree import Pack, as_rows, pack_size, pack_tree, tree_mask
from modbias.models.hf.runner import Runner
from modbias.models.hf.vision import Encoding


class Past(NamedTuple):
    """Tokens that have been run, as some slots in one row of a cache."""

    cache: Any
    row: int
    slots: list[int]
    position: int  # of the token that comes next


class Leaf(NamedTuple):
    """A prompt that has been run to its end."""

    group: PromptGroup
    place: int
    logits: torch.Tensor
    past: Past


@dataclass
class _Tree:
    group: PromptGroup
    past: Past  # the prefix and the latest pack, with the position at which the prefix ends
    packs: list[Pack]  # those that are left

    @property
    def kept(self) -> Past:
        """What the next pack builds on."""
        slots, length = self.past.slots, self.group.shared.length
        return self.past._replace(slots=slots[:length] + [slots[length + slot] for slot in self.packs[0].kept])


def stackable(runner: Runner, groups: Sequence[PromptGroup]) -> list[list[PromptGroup]]:
    """Sort groups into those whose inputs can be rows of one batch."""

    def layout(group: PromptGroup) -> tuple[object, ...]:
        inputs = of_media(without_pixels(group.shared.inputs) if runner.encoder else group.shared.inputs)
        return bool(group.picture.media.seconds), *((name, value.shape[1:]) for name, value in inputs.items())

    return list(group_by(groups, layout).values())


def encode(runner: Runner, groups: Sequence[PromptGroup]) -> dict[str, Encoding]:
    return runner.encode([group.picture for group in groups], [group.shared.inputs for group in groups])


def run_prefixes(runner: Runner, groups: Sequence[PromptGroup], encoded: dict[str, Encoding]) -> list[Past]:
    """Run the prefixes in one pass. Shorter ones go on with text, which nothing before it can see."""
    width = max(group.shared.length for group in groups)
    rows = [padded(x.shared.inputs, 0, width - x.shared.length, x.shared.suffixes[0][-1]) for x in groups]
    inputs = runner.batch([group.picture for group in groups], rows, encoded)
    output = runner.forward(inputs | {"attention_mask": torch.ones_like(inputs["input_ids"])}, use_cache=True)
    # Models that place pictures on several axes go on counting from another position.
    deltas = getattr(runner.model.base_model, "rope_deltas", None)
    shifts = [0] * len(groups) if deltas is None else deltas.flatten().tolist()
    return [
        Past(output.cache, row, list(range(group.shared.length)), group.shared.length + int(shift))
        for row, (group, shift) in enumerate(zip(groups, shifts, strict=True))
    ]


def continued(groups: Sequence[PromptGroup], tokens: torch.Tensor) -> Inputs:
    """The inputs for a row of text after each prefix. With cross-attention, it sees what the prefix's end sees."""
    if "cross_attention_mask" not in groups[0].shared.inputs:
        return {"input_ids": tokens}
    last = torch.cat([group.shared.inputs["cross_attention_mask"][:, -1:] for group in groups])
    return {"input_ids": tokens, "cross_attention_mask": last.repeat_interleave(tokens.shape[1], dim=1)}


def walk(runner: Runner, groups: Sequence[PromptGroup]) -> Iterator[Leaf]:
    """Run each prefix once, then every shared token once, under a mask that hides the branches from each other."""
    require_tree(runner.model, max(max(group.lengths) for group in groups))
    size, pasts = min(pack_size(runner.model.device.type), runner.budget), _prefixes(runner, groups)
    trees = [_Tree(group, pasts[group], list(pack_tree(group.shared.suffixes, size))) for group in groups]
    del pasts
    while trees := [tree for tree in trees if tree.packs]:
        # Each row holds a copy of its prefix, so few rows may have a long one.
        for batch in padded_batches(
            trees, lambda x: len(x.packs[0].tokens) + x.group.shared.length // 4, runner.budget
        ):
            yield from _run_packs(runner, batch)


def gather(runner: Runner, pasts: Sequence[Past]) -> DynamicCache:
    """Copy each past into a row of a new cache, and pad the rows on the right."""
    slots = as_rows([past.slots for past in pasts], 0)
    sources = list(group_by(range(len(pasts)), lambda place: id(pasts[place].cache)).values())
    rows = np.array([past.row for past in pasts])
    picture_layers = getattr(runner.config, "cross_attention_layers", ())  # these cache no text

    @cache
    def indices(device: torch.device) -> list[list[torch.Tensor]]:
        return [[torch.tensor(x, device=device) for x in (own, rows[own], slots[own])] for own in sources]

    def copy(layer: int, half: str) -> torch.Tensor | None:
        stored = [getattr(pasts[own[0]].cache.layers[layer], half) for own in sources]
        if stored[0] is None:  # it shares another layer's
            return None
        places, parts = [], list[torch.Tensor]()
        for states, (own, from_rows, from_slots) in zip(stored, indices(stored[0].device), strict=True):
            is_text = layer not in picture_layers
            parts.append(states[from_rows[:, None], :, from_slots].transpose(1, 2) if is_text else states[from_rows])
            places.append(own)
        if len(parts) == 1:
            return parts[0]
        whole = parts[0].new_empty(len(pasts), *parts[0].shape[1:])
        for own, part in zip(places, parts, strict=True):
            whole[own] = part
        return whole

    return DynamicCache((copy(layer, "keys"), copy(layer, "values")) for layer in range(len(pasts[0].cache.layers)))


def _prefixes(runner: Runner, groups: Sequence[PromptGroup]) -> dict[PromptGroup, Past]:
    """Run each distinct prefix, unless it is a grey one that has been run before."""
    names = {group: (group.picture.processed, *group.shared.inputs["input_ids"][0].tolist()) for group in groups}
    known = {name: runner.grey_prefixes[name] for name in names.values() if name in runner.grey_prefixes}
    missing = list({name: group for group, name in names.items() if name not in known}.values())
    encoded = encode(runner, missing)
    for batch in padded_batches(missing, lambda group: group.shared.length, runner.budget):
        for group, past in zip(batch, run_prefixes(runner, batch, encoded), strict=True):
            known[names[group]] = past
            if group.recurs:
                runner.grey_prefixes[names[group]] = past._replace(cache=gather(runner, [past]), row=0)
    return {group: known[name] for group, name in names.items()}


def _run_packs(runner: Runner, trees: list[_Tree]) -> Iterator[Leaf]:
    pasts = [tree.kept for tree in trees]
    packs, states = [tree.packs.pop(0) for tree in trees], gather(runner, pasts)
    before = [len(past.slots) for past in pasts]
    tokens = torch.from_numpy(as_rows([pack.tokens for pack in packs], packs[0].tokens[-1]))
    positions = as_rows([pack.positions for pack in packs], 0) + np.array([[past.position] for past in pasts])
    groups, mask = [tree.group for tree in trees], tree_mask(packs, before, runner.model.device, runner.model.dtype)
    inputs = continued(groups, tokens) | {
        "position_ids": torch.from_numpy(positions),
        "attention_mask": with_bias(mask, groups),
    }
    ends = [(row, end) for row, pack in enumerate(packs) for end in pack.ends]
    logits = iter(runner.logits_at(ends, inputs, cache=states, use_cache=True))
    for row, (tree, pack) in enumerate(zip(trees, packs, strict=True)):
        slots, length = (
            [*range(before[row]), *range(max(before), max(before) + len(pack.tokens))],
            tree.group.shared.length,
        )
        tree.past = Past(states, row, slots, tree.past.position)
        for place, path in pack.paths.items():
            own = slots[:length] + [slots[length + slot] for slot in path]
            yield Leaf(tree.group, place, next(logits), Past(states, row, own, tree.past.position + len(path)))
