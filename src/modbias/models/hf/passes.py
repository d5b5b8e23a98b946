"""Three ways from a training example to its logits, each checked against the model's own."""

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto
from statistics import fmean
from typing import Any, NamedTuple

import torch

from modbias.data.media.frames import Media
from modbias.models.fusions.base import Fusion
from modbias.models.hf.chat import Inputs, is_per_token, padded, without_pixels
from modbias.models.hf.checks import letter_gap, require_no_leak
from modbias.models.hf.engines import plain
from modbias.models.hf.faults import SMALLER_INPUT, explain_out_of_memory, is_out_of_memory, require_finite
from modbias.models.hf.features import NO_FEATURES, extract_features, is_visual, lora_targets, visual_tokens
from modbias.models.hf.fused import FusedModel, TokenizedExample
from modbias.models.hf.groups import Picture
from modbias.models.hf.runner import Runner
from modbias.models.prompts import Prompt
from modbias.utils.errors import InputError, RequestFailed, first_line

# They part at once and end soon, so that whatever leaks from one to the next is near the answer.
BRANCHES = [Prompt("", text, None, ()) for text in ("A or B?", "C or D?", "Yes or no?")]
CHECKED_TOKENS = 3  # of a reply


class Pass(Enum):
    """Fastest first."""

    PACKED = auto()  # stored features, with the prompts as a prefix tree
    UNPACKED = auto()  # stored features, put into the model's own pass
    PIXELS = auto()  # the model's own pass throughout, so its projector is not trained


class EncodedExample(NamedTuple):
    tokenized: TokenizedExample
    start: Inputs  # what the processor gives up to the end of the media, but for pixels; or all of it, with `picture`
    picture: Picture | None = None

    @classmethod
    def whole(cls, runner: Runner, picture: Picture, prompt: Prompt, answer: list[int]) -> "EncodedExample":
        """An example for `Pass.PIXELS`."""
        inputs = runner.whole(picture.media, prompt)
        inputs.pop("labels", None)  # some processors add them, and the model would work out a loss
        return cls(TokenizedExample(NO_FEATURES, inputs["input_ids"][0].tolist(), answer), inputs, picture)


def one_by_one(runner: Runner, examples: Sequence[EncodedExample]) -> list[torch.Tensor]:
    """Run each example through the model's own pass, which may place or mask visual tokens in its own way."""
    return [_own_pass(runner, example.tokenized, example.start) for example in examples]


def from_pixels(runner: Runner, examples: Sequence[EncodedExample]) -> list[torch.Tensor]:
    """Run each example whole. If the model takes encodings, its pictures are encoded as an audit's are, each once."""
    pictures = [example.picture for example in examples if example.picture]
    with torch.no_grad(), torch.autocast(runner.model.device.type, enabled=False):  # audits read the same files
        encoded = runner.encode(pictures, [example.start for example in examples])
    return [
        _answer_logits(runner, runner.batch([picture], [_with_answer(runner, example)], encoded), example.tokenized)
        for picture, example in zip(pictures, examples, strict=True)
    ]


def choose_pass(runner: Runner, media: Media, passes: Sequence[Pass] = tuple(Pass)) -> Pass:
    """Find the first pass that gives the model's own logits. A model that none suits is refused."""
    for each in passes:
        try:
            with torch.no_grad(), explain_out_of_memory("train", SMALLER_INPUT):
                lora_targets(runner.model)
                _check_pixels(runner, media) if each is Pass.PIXELS else _check_stored(runner, media, each)
            return each
        except InputError:
            raise
        except RequestFailed as error:
            raise InputError(f"Cannot train on this data: {error}. Try fewer --frames or another --layout.") from None
        except Exception as error:  # an architecture can refuse in any way it likes
            reason = first_line(error)
    raise InputError(
        f"A {runner.model.config.model_type} model cannot be trained here: {reason}. "
        "Use --mitigate, which needs no training, or another model."
    )


def can_train(runner: Runner, media: Media) -> bool:
    """Whether any pass suits the model. The slowest suits most, so it is tried first."""
    try:
        choose_pass(runner, media, tuple(Pass)[::-1])
    except InputError:
        return False
    return True


def _check_stored(runner: Runner, media: Media, way: Pass) -> None:
    shared = runner.shared_prefix(media, BRANCHES)
    if way is Pass.PACKED and shared.has_token_types:
        raise ValueError("it places or masks visual tokens in a way of its own")
    (features,) = extract_features(runner.model, runner.placed(shared.inputs))
    start = shared.inputs["input_ids"][0].tolist()
    examples = [TokenizedExample(features, start + suffix) for suffix in shared.suffixes]
    if way is Pass.PACKED:
        fused = FusedModel(runner.model, Fusion(0), 0)
        found = torch.cat(fused.logits(examples))
        require_no_leak(
            runner,
            shared.suffixes[0],
            lambda suffixes: fused.logits([replace(examples[0], prompt=start + each) for each in suffixes]),
        )
    else:
        found = _own_pass(runner, examples[0], without_pixels(shared.inputs))
    exact = plain(runner, [runner.group(runner.picture(media), BRANCHES[: len(found)])])
    _require_agreement(runner, found, torch.stack(exact))


def _check_pixels(runner: Runner, media: Media) -> None:
    """Feed the model a reply of its own, and expect the logits that it wrote it from. If need be, give up encodings."""
    example = EncodedExample.whole(runner, runner.picture(media), BRANCHES[0], [])
    options = {"min_new_tokens": CHECKED_TOKENS, "max_new_tokens": CHECKED_TOKENS, "do_sample": False, "num_beams": 1}
    options |= {"output_logits": True, "return_dict_in_generate": True}
    placeholders = visual_tokens(runner.model) or None
    reply = runner.model.generate(**runner.placed(example.start), **options, suppress_tokens=placeholders)
    answer = reply.sequences[0, -CHECKED_TOKENS:-1].tolist()
    example = example._replace(tokenized=replace(example.tokenized, answer=answer))
    beside = EncodedExample.whole(runner, runner.grey(media.shape), BRANCHES[0], [])  # pictures are encoded in batches
    if hasattr(runner.model.get_decoder(), "get_image_features"):
        runner.encoder = None  # the vision tower lies among the layers that are trained
    while True:
        try:
            return _require_agreement(runner, from_pixels(runner, [beside, example])[1], torch.cat(reply.logits))
        except Exception as error:
            if not runner.encoder or isinstance(error, InputError) or is_out_of_memory(error):
                raise
            runner.encoder = None


def _require_agreement(runner: Runner, found: torch.Tensor, exact: torch.Tensor) -> None:
    """Compare on average: a fault shows in every later row, and rounding only in some."""
    require_finite(exact, runner.model.dtype)
    if not (gap := fmean(letter_gap(runner, *pair) for pair in zip(found, exact, strict=True))) <= runner.tolerance:
        raise ValueError(f"a pass with gradients differs from its own answers by {gap:.3g} in log-probability")


def _own_pass(runner: Runner, example: TokenizedExample, start: Inputs) -> torch.Tensor:
    tokens = torch.tensor([example.prompt + example.answer])
    inputs = padded(start, 0, tokens.shape[1] - start["input_ids"].shape[1])
    places, visual = is_visual(runner.model, tokens), example.features.projected(runner.model)
    places[:, len(example.prompt) :] = False  # a sampled answer can hold any token

    def show(module: object, arguments: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        embedded = options["inputs_embeds"]
        shown = embedded.index_put((places.to(embedded.device),), visual.to(embedded.dtype))
        return arguments, options | {"inputs_embeds": shown}

    with runner.model.get_decoder().register_forward_pre_hook(show, with_kwargs=True):
        inputs |= {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
        return _answer_logits(runner, inputs, example)


def _with_answer(runner: Runner, example: EncodedExample) -> Inputs:
    """Feed the answer to the decoder of an encoder-decoder. Otherwise it follows the prompt, and is like its end."""
    inputs, answer = example.start, torch.tensor([example.tokenized.answer], dtype=torch.long)
    # A sampled answer can hold any token, and the model would look for a picture to put in a placeholder.
    answer[is_visual(runner.model, answer)] = runner.chat.processor.tokenizer.eos_token_id
    if runner.config.is_encoder_decoder:
        first = answer.new_tensor([[runner.config.decoder_start_token_id]])
        return inputs | {"decoder_input_ids": torch.cat([first, answer], dim=1)}
    added = {
        name: value[:, -1:].repeat_interleave(answer.shape[1], dim=1)
        for name, value in inputs.items()
        if is_per_token(name, inputs)
    }
    if "token_type_ids" in inputs and not inputs["token_type_ids"].any():
        added["token_type_ids"] += 1  # types that mark no picture part a prompt, read both ways, from its answer
    return inputs | {name: torch.cat([inputs[name], x], dim=1) for name, x in (added | {"input_ids": answer}).items()}


def _answer_logits(runner: Runner, inputs: dict[str, Any], example: TokenizedExample) -> torch.Tensor:
    rows = 1 + len(example.answer)
    logits: torch.Tensor = runner.forward(inputs, logits_to_keep=rows).logits[0, -rows:]
    return logits[example.kept(range(rows))]
