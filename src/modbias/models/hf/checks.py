"""Checking an engine's shortcuts before it answers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean

import torch

from modbias.models.hf.engines import Engine, plain
from modbias.models.hf.faults import require_finite
from modbias.models.hf.groups import PromptGroup
from modbias.models.hf.runner import TOLERANCES, Runner

ENDINGS = ("One letter only.", "Be brief.", "Look closely.", "Choose well.", "Now answer.")
COMPARED_LETTERS = 4
DECOY_TOKENS = 16


def check_engine(engine: Engine, runner: Runner, groups: Sequence[PromptGroup]) -> float:
    """Return how far the letters' log-probabilities are from the plain pass, or raise ValueError if too far.

    A prompt runs behind a branch that it must not see and, if there is one, beside another picture. Half precision
    can round one prompt badly, so a large gap is averaged with those of further prompts: a fault shows in them all.
    """
    *others, group = sorted(groups, key=lambda each: -min(each.lengths))
    beside = [each.only([0]) for each in others if each.picture.processed != group.picture.processed][-1:]
    prompt, is_coarse = min(group.prompts, key=lambda each: len(each.text)), runner.model.dtype != torch.float32
    gaps = []
    for ending in ENDINGS[1:] if is_coarse else ENDINGS[1:2]:
        pair = runner.group(group.picture, [replace(prompt, text=f"{prompt.text}\n{x}") for x in (ENDINGS[0], ending)])
        if not isinstance(pair.split, str):
            pair = pair.only(sorted(range(2), key=pair.split.suffixes.__getitem__))
        (exact,) = plain(runner, [pair.only([1])])
        require_finite(exact, runner.model.dtype)
        gaps.append(letter_gap(runner, engine(runner, [*beside, pair])[-1], exact))
        if fmean(gaps) <= runner.tolerance:
            break
    else:
        raise ValueError(f"its log-probabilities differ from the plain pass by {fmean(gaps):.3g}")
    if not isinstance(shared := pair.split, str):
        require_no_leak(
            runner, shared.suffixes[1], lambda x: engine(runner, [replace(pair, split=replace(shared, suffixes=x))])
        )
    return fmean(gaps)


def require_no_leak(runner: Runner, suffix: list[int], run: Callable[[list[list[int]]], list[torch.Tensor]]) -> None:
    """Run a suffix behind two decoys of one length. Rounding is then the same, so any difference is a leak."""
    if runner.model.dtype == torch.float32:
        return  # the comparison with the plain pass is fine enough
    if any("expert" in name for name, _ in runner.model.named_modules()):
        return  # a decoy changes the size of each expert's batch, and with that the rounding
    low, *_, high = sorted(suffix)
    fork = max(place for place, token in enumerate(suffix) if token > low)  # so the decoy comes first in the tree
    decoys = ([*suffix[:fork], low, *[token] * DECOY_TOKENS] for token in (low, high))
    one, other = (run([decoy, suffix])[1] for decoy in decoys)
    if not (gap := float((one - other).abs().max())) <= TOLERANCES[torch.float32]:
        raise ValueError(f"a prompt's logits move by {gap:.3g} with a branch that it must not see")


def letter_gap(runner: Runner, found: torch.Tensor, exact: torch.Tensor) -> float:
    """The mean distance between the first letters' log-probabilities."""
    one, other = runner.chat.letters(torch.stack([found, exact]))[:, :COMPARED_LETTERS]
    return float((one - other).abs().mean())
