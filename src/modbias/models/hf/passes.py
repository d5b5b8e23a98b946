"""Two ways from stored vision features to logits, checked against a model's own pass."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple

import torch

from modbias.data.media.frames import Media
from modbias.models.fusions.base import Fusion
from modbias.models.hf.chat import Inputs, padded, without_pixels
from modbias.models.hf.checks import letter_gap, require_no_leak
from modbias.models.hf.engines import plain
from modbias.models.hf.faults import SMALLER_INPUT, explain_out_of_memory, is_out_of_memory, require_finite
from modbias.models.hf.features import extract_features, is_visual, unsupported
from modbias.models.hf.fused import FusedModel, TokenizedExample
from modbias.models.hf.runner import Runner
from modbias.models.prompts import Prompt
from modbias.utils.errors import InputError, RequestFailed, first_line

# They part at once and end soon, so that whatever leaks from one to the next is near the answer.
BRANCHES = [Prompt("", text, None, ()) for text in ("A or B?", "C or D?", "Yes or no?")]


class EncodedExample(NamedTuple):
    tokenized: TokenizedExample
    start: Inputs  # what the processor gives up to the end of the media, but for pixels


def one_by_one(runner: Runner, examples: Sequence[EncodedExample]) -> list[torch.Tensor]:
    """Run each example through the model's own pass, which may place or mask visual tokens in its own way."""
    return [_own_pass(runner, example.tokenized, example.start) for example in examples]


def can_pack(runner: Runner, media: Media) -> bool:
    """Whether prompts can be packed as a tree. A model that can be trained in neither way is refused."""
    return _choose_pass(runner, media, prefer_packed=True)


def can_train(runner: Runner, media: Media) -> bool:
    """Whether the model can be trained. The unpacked pass is cheaper to check."""
    try:
        _choose_pass(runner, media, prefer_packed=False)
    except InputError:
        return False
    return True


def _choose_pass(runner: Runner, media: Media, prefer_packed: bool) -> bool:
    """Find a pass that gives the model's own logits, and say whether it is the packed one."""
    try:
        with torch.no_grad(), explain_out_of_memory("train", SMALLER_INPUT):
            shared = runner.shared_prefix(media, BRANCHES)
            features = extract_features(runner.model, runner.placed(shared.inputs))
            start = shared.inputs["input_ids"][0].tolist()
            tokenized = [TokenizedExample(features, start + suffix) for suffix in shared.suffixes]
            examples = [EncodedExample(each, without_pixels(shared.inputs)) for each in tokenized]
            for packed in [False] if shared.has_token_types else [prefer_packed, not prefer_packed]:
                if _agrees(runner, media, examples, packed):
                    return packed
    except InputError:
        raise
    except RequestFailed as error:
        raise InputError(f"Cannot train on this data: {error}. Try fewer --frames or another --layout.") from None
    except Exception as error:  # an architecture can refuse in any way it likes
        raise unsupported(runner.model, first_line(error)) from error
    raise unsupported(runner.model, "it sees pictures by more ways than its projector")


def _agrees(runner: Runner, media: Media, examples: list[EncodedExample], packed: bool) -> bool:
    """Compare with the plain pass, on average: a fault shows in every later branch, and rounding only in some."""
    try:
        if packed:
            fused, (first, start) = FusedModel(runner.model, Fusion(0), 0), examples[0]
            found = torch.cat(fused.logits([each.tokenized for each in examples]))
            prefix = start["input_ids"][0].tolist()
            require_no_leak(
                runner,
                first.prompt[len(prefix) :],
                lambda suffixes: fused.logits([replace(first, prompt=prefix + each) for each in suffixes]),
            )
        else:
            found = torch.cat(one_by_one(runner, examples[:1]))
    except Exception as error:  # an architecture can refuse in any way it likes
        if is_out_of_memory(error):
            raise
        return False
    exact = torch.stack(plain(runner, [runner.group(runner.picture(media), BRANCHES[: len(found)])]))
    require_finite(exact, runner.model.dtype)
    return fmean(letter_gap(runner, *pair) for pair in zip(found, exact, strict=True)) <= runner.tolerance


def _own_pass(runner: Runner, example: TokenizedExample, start: Inputs) -> torch.Tensor:
    tokens = torch.tensor([example.prompt + example.answer])
    inputs = padded(start, 0, tokens.shape[1] - start["input_ids"].shape[1])
    places, visual = is_visual(runner.model, tokens), example.features.projected(runner.model)
    places[:, len(example.prompt) :] = False  # a sampled answer can hold any token

    def show(module: object, arguments: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        embedded = options["inputs_embeds"]
        shown = embedded.index_put((places.to(embedded.device),), visual.to(embedded.dtype))
        return arguments, options | {"inputs_embeds": shown}

    rows = 1 + len(example.answer)
    with runner.model.get_decoder().register_forward_pre_hook(show, with_kwargs=True):
        inputs |= {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
        logits: torch.Tensor = runner.forward(inputs, logits_to_keep=rows).logits[0, -rows:]
    return logits[example.kept(range(rows))]
