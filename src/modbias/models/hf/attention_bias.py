"""Attending more to the media and less to the caption (Pan et al., Beyond Modality Preference)."""

from collections.abc import Sequence

import torch

from modbias.models.base import NO_BIAS, Request
from modbias.models.hf.chat import SharedPrefix, up_to
from modbias.models.hf.features import visual_tokens
from modbias.models.hf.groups import Picture, PromptGroup
from modbias.models.hf.prefix_tree import shared_length
from modbias.models.hf.runner import Runner
from modbias.models.prompts import write_prompt
from modbias.utils.errors import InputError

OTHER_CAPTION = "§"


def biased_group(runner: Runner, picture: Picture, request: Request) -> PromptGroup:
    """Split a prompt after its media and its caption. What follows attends to that prefix with the bias."""
    prompt, source = request.prompt, request.source
    assert source
    other = write_prompt(OTHER_CAPTION, source.question, prompt.options, source.wording, source.template)
    inputs = runner.whole(picture.media, prompt)
    tokens, others = inputs["input_ids"][0].tolist(), runner.whole(picture.media, other)["input_ids"][0].tolist()
    visual = visual_tokens(runner.model)
    shown = [place for place, token in enumerate(tokens) if token in visual]
    if not shown:
        raise InputError(NO_BIAS)
    # The caption is where the two prompts differ.
    start, end = shared_length(tokens, others), len(tokens) - shared_length(tokens[::-1], others[::-1])
    bias = torch.zeros(split := max(end, shown[-1] + 1))
    bias[start:end], bias[shown] = -request.attention_bias, request.attention_bias
    return PromptGroup(picture, [prompt], SharedPrefix(up_to(inputs, split), [tokens[split:]]), bias)


def with_bias(mask: torch.Tensor, groups: Sequence[PromptGroup]) -> torch.Tensor:
    """Add each group's bias to its row of an additive mask, whose keys start with that group's prefix."""
    for row, group in zip(mask, groups, strict=True):
        if group.bias is not None:
            row[..., : len(group.bias)] += group.bias.to(mask)
    return mask
