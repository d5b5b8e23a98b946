"""A model with a fusion: inside its own forward pass, and on many prompts at once, packed as a tree.

The two are written apart, so that each checks the other.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import torch

from modbias.models.fusions.base import Fusion
from modbias.models.hf.features import VisionFeatures, fits_window, is_visual, require_tree
from modbias.models.hf.groups import padded_batches
from modbias.models.hf.prefix_tree import Pack, as_rows, batch_size, pack_size, pack_tree, shared_length, tree_mask


@dataclass(frozen=True)
class TokenizedExample:
    """A prompt as tokens, with the vision features that fill its placeholders."""

    features: VisionFeatures
    prompt: list[int]
    answer: list[int] = field(default_factory=list)  # fed after the prompt
    rows: list[int] | None = None  # the wanted ones; by default after the prompt and after each token of the answer

    def kept(self, along: Sequence[int]) -> list[int]:
        """Pick the entries of a per-token list at which logits are wanted."""
        last = along[-1 - len(self.answer) :]
        return [last[row] for row in self.rows or range(len(last))]


class Decoder(torch.nn.Module):
    """A language model without its head, as a function of tensors alone."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, embedded: torch.Tensor, mask: torch.Tensor, positions: torch.Tensor) -> Any:
        return self.model(inputs_embeds=embedded, attention_mask=mask, position_ids=positions, use_cache=False)[0]


class FusedModel:
    """Hooks a fusion into a model's forward pass and `generate`. `closing` counts the tokens after the user's words."""

    def __init__(self, model: Any, fusion: Fusion, closing: int) -> None:
        self.model, self.fusion, self.closing = model, fusion, closing
        self.decoder: torch.nn.Module = Decoder(model.get_decoder())
        self._prompts: tuple[torch.Tensor, torch.Tensor] | None = None
        if type(fusion) is not Fusion:
            model.base_model.register_forward_pre_hook(self._note_prompts, with_kwargs=True)
            model.base_model.register_forward_hook(self._forget_prompts, always_call=True)
            model.get_decoder().register_forward_pre_hook(self._fuse_prompts, with_kwargs=True)

    def takes(self, examples: Sequence[TokenizedExample]) -> bool:
        return fits_window(self.model, _longest(examples))

    def logits(self, examples: Sequence[TokenizedExample], budget: int | None = None) -> list[torch.Tensor]:
        """Run the examples packed as trees, `budget` tokens in a pass, and return the rows that each wants."""
        require_tree(self.model, _longest(examples))
        device, (sequences, visual) = self.model.device, self._numbered(examples)
        budget = budget or batch_size(device.type)
        trees = [
            (members, next(pack_tree([sequences[index] for index in members], sum(map(len, sequences)))))
            for members in _groups(sequences, min(pack_size(device.type), budget))
        ]
        states, places, start = [], {}, 0
        for batch in padded_batches(trees, lambda tree: len(tree[1].tokens), budget):
            states.append(hidden := self._run([pack for _, pack in batch], visual))
            for members, pack in batch:
                for member, path in pack.paths.items():
                    places[members[member]] = [start + slot for slot in examples[members[member]].kept(path)]
                start += hidden.shape[1]
        wanted = [places[index] for index in range(len(examples))]
        rows = torch.cat([each.flatten(0, 1) for each in states])[list(chain(*wanted))]
        return list(self.model.get_output_embeddings()(rows).split(list(map(len, wanted))))

    def _run(self, packs: list[Pack], visual: torch.Tensor) -> torch.Tensor:
        device = self.model.device
        tokens = torch.from_numpy(as_rows([pack.tokens for pack in packs], 0)).to(device)
        text = self.model.get_input_embeddings()(tokens.clamp(min=0))
        shown = torch.nn.functional.embedding((~tokens).clamp(min=0), visual)
        mask = tree_mask(packs, [0] * len(packs), device, text.dtype)
        positions = torch.from_numpy(as_rows([pack.positions for pack in packs], 0)).to(device)
        hidden: torch.Tensor = self.decoder(torch.where(tokens[..., None] < 0, shown, text), mask, positions)
        return hidden

    def _numbered(self, examples: Sequence[TokenizedExample]) -> tuple[list[list[int]], torch.Tensor]:
        """Each example's tokens in the fusion's order, and a table of visual tokens, whose row n stands as ~n."""
        distinct = dict.fromkeys(example.features for example in examples)
        projected = {features: features.projected(self.model) for features in distinct}
        table: list[torch.Tensor] = []
        starts: dict[object, int] = {}
        sequences = []
        for example in examples:
            tokens = torch.tensor(example.prompt)
            places = is_visual(self.model, tokens)
            words = sorted(example.prompt) if self.fusion.reads_prompt else []
            if (owner := (example.features, *words)) not in starts:
                starts[owner] = sum(map(len, table))
                text = self.model.get_input_embeddings()(tokens[~places].to(self.model.device))
                table.append(self.fusion(projected[example.features], text).to(text.dtype))
            tokens[places] = ~(starts[owner] + torch.arange(len(example.features.rows)))
            sequences.append(tokens[self._order(places)].tolist() + example.answer)
        return sequences, torch.cat(table)

    def _order(self, places: torch.Tensor) -> list[int]:
        end = len(places) - self.closing
        return [*self.fusion.order(places[:end].tolist()), *range(end, len(places))]

    def _note_prompts(self, module: object, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        if (cache := options.get("cache")) is None or not cache.get_seq_length():
            tokens, real = arguments[0] if arguments else options["input_ids"], options.get("attention_mask")
            self._prompts = is_visual(self.model, tokens), torch.ones_like(tokens) if real is None else real

    def _forget_prompts(self, *_: object) -> None:
        self._prompts = None

    def _fuse_prompts(self, module: object, arguments: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        if self._prompts is None:
            return arguments, options
        fused = []
        for embedded, places, real in zip(options["inputs_embeds"], *self._prompts, strict=True):
            if places.any():
                visual = self.fusion(embedded[places], embedded[~places & real.bool()])
                embedded = embedded.index_put((places,), visual.to(embedded.dtype))[self._order(places)]
            fused.append(embedded)
        return arguments, options | {"inputs_embeds": torch.stack(fused)}


def _longest(examples: Sequence[TokenizedExample]) -> int:
    return max((len(each.prompt) + len(each.answer) for each in examples), default=0)


def _groups(sequences: list[list[int]], budget: int) -> Iterator[list[int]]:
    """Group neighbours in the tree, about `budget` tokens at a time, or fewer where little is shared."""
    members: list[int] = []
    size = 0
    for index in sorted(range(len(sequences)), key=sequences.__getitem__):
        shared = shared_length(sequences[members[-1]], sequences[index]) if members else 0
        shares_media = any(token < 0 for token in sequences[index][:shared])
        if size >= (budget if shares_media else budget // 4):
            yield members
            members, size, shared = [], 0, 0
        members.append(index)
        size += len(sequences[index]) - shared
    yield members
