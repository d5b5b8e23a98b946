"""Ways to compute the next-token logits of many prompts, fastest first."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from modbias.data.splits import group_by
from modbias.models.hf.chat import Inputs
from modbias.models.hf.fused import TokenizedExample
from modbias.models.hf.groups import Picture, PromptGroup, padded_batches
from modbias.models.hf.prefix_tree import as_rows
from modbias.models.hf.runner import Runner
from modbias.models.hf.trees import Past, continued, encode, run_prefixes, stackable, walk

Logits = dict[tuple[PromptGroup, int], torch.Tensor]  # of each group's prompts


def fused_tree(runner: Runner, groups: Sequence[PromptGroup]) -> list[torch.Tensor]:
    """Run the pass that training uses, from the vision tower's output on."""
    assert runner.fused
    if any(group.shared.has_token_types for group in groups):
        raise ValueError("the model places or masks visual tokens in a way of its own")
    features = runner.features([group.picture for group in groups], [group.shared.inputs for group in groups])
    examples = []
    for group, shown in zip(groups, features, strict=True):
        start = group.shared.inputs["input_ids"][0].tolist()
        examples += [TokenizedExample(shown, start + suffix) for suffix in group.shared.suffixes]
    return [rows[0] for rows in runner.fused.logits(examples, runner.budget)]


def tree(runner: Runner, groups: Sequence[PromptGroup]) -> list[torch.Tensor]:
    """Run each group's prompts as a prefix tree."""
    leaves = (leaf for alike in stackable(runner, groups) for leaf in walk(runner, alike))
    return _in_order(groups, {(leaf.group, leaf.place): leaf.logits for leaf in leaves})


def copied_prefix(runner: Runner, groups: Sequence[PromptGroup]) -> list[torch.Tensor]:
    """Run each prefix once, and the suffixes as padded batches on copies of its cache."""
    logits: Logits = {}
    for alike in stackable(runner, groups):
        encoded = encode(runner, alike)
        # A recurrent layer's state would take padding in, so only prefixes of one length share a pass.
        for equal in group_by(alike, lambda group: group.shared.length).values():
            for batch in padded_batches(equal, lambda group: group.shared.length, runner.budget):
                logits |= _run_suffixes(runner, dict(zip(batch, run_prefixes(runner, batch, encoded), strict=True)))
    return _in_order(groups, logits)


def whole_prompts(runner: Runner, groups: Sequence[PromptGroup]) -> list[torch.Tensor]:
    """Encode the pictures once, and run each prompt whole."""
    batches = (
        runner.batch([picture], [row], runner.encode([picture], [row])) for picture, row in _each(runner, groups)
    )
    return [_last(runner.forward(inputs)) for inputs in batches]


def plain(runner: Runner, groups: Sequence[PromptGroup]) -> list[torch.Tensor]:
    """Reuse nothing. The engines above are checked against this one."""
    return [_last(runner.forward(inputs)) for _, inputs in _each(runner, groups)]


def generate(runner: Runner, groups: Sequence[PromptGroup]) -> list[torch.Tensor]:
    """Generate one token, where `forward` needs more than a prompt: encoder-decoders, tuned prompts, remote code."""
    options = {"max_new_tokens": 1, "do_sample": False, "num_beams": 1}
    options |= {"output_logits": True, "return_dict_in_generate": True}
    wholes = (runner.placed(inputs) for _, inputs in _each(runner, groups))
    return [runner.model.generate(**inputs, **options).logits[0][0] for inputs in wholes]


# An engine gives the logits of each prompt of each group, in order.
Engine = Callable[[Runner, Sequence[PromptGroup]], list[torch.Tensor]]
ENGINES: dict[str, Engine] = {
    "fused-tree": fused_tree,
    "tree": tree,
    "copied-prefix": copied_prefix,
    "whole-prompts": whole_prompts,
    "plain": plain,
    "generate": generate,
}
EXACT = ("plain", "generate")  # these take no shortcut, and need no check


def _run_suffixes(runner: Runner, pasts: dict[PromptGroup, Past]) -> Logits:
    """Padding comes after a suffix's end, where no kind of layer can carry it back."""
    suffixes = {(group, place): each for group in pasts for place, each in enumerate(group.shared.suffixes)}
    logits: Logits = {}
    for batch in padded_batches(suffixes, lambda x: len(suffixes[x]) + x[0].shared.length // 4, runner.budget):
        groups, rows = [group for group, _ in batch], [suffixes[each] for each in batch]
        cache = copy.deepcopy(pasts[groups[0]].cache)
        cache.reorder_cache(torch.tensor([pasts[group].row for group in groups], device=runner.model.device))
        tokens = torch.from_numpy(as_rows(rows, rows[0][-1]))
        positions = np.arange(tokens.shape[1]) + np.array([[pasts[group].position] for group in groups])
        inputs = continued(groups, tokens) | {"position_ids": torch.from_numpy(positions)}
        ends = [(row, len(suffix) - 1) for row, suffix in enumerate(rows)]
        logits.update(zip(batch, runner.logits_at(ends, inputs, cache=cache, use_cache=True), strict=True))
    return logits


def _each(runner: Runner, groups: Sequence[PromptGroup]) -> Iterator[tuple[Picture, Inputs]]:
    return ((x.picture, runner.whole(x.picture.media, prompt)) for x in groups for prompt in x.prompts)


def _in_order(groups: Sequence[PromptGroup], logits: Logits) -> list[torch.Tensor]:
    return [logits[group, place] for group in groups for place in range(len(group.prompts))]


def _last(output: Any) -> torch.Tensor:
    """Copy the last position's logits. A view would keep all the others alive."""
    return torch.clone(output.logits[0, -1])
