"""From stored vision features to logits. Which way suits a model is found by checking it against its own pass."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from modbias.data.media import Media
from modbias.errors import InputError, RequestFailed, first_line
from modbias.finetuning.encoding import ANY_PROMPT
from modbias.models.chat import Inputs, is_per_token
from modbias.models.engines import Runner, plain
from modbias.models.fused import Fused, Reading
from modbias.models.fusions.fusion import Fusion
from modbias.models.local import TOLERANCES
from modbias.models.parts import is_visual, unsupported
from modbias.models.sights import look


class Loaded(NamedTuple):
    reading: Reading
    start: Inputs  # what the processor gives up to the end of the media, but for pixels


def one_by_one(runner: Runner, examples: Sequence[Loaded]) -> list[torch.Tensor]:
    """Through the model's own pass, for those that place or mask visual tokens in a way of their own."""
    return [_own_pass(runner, *example) for example in examples]


def can_pack(runner: Runner, media: Media) -> bool:
    """Whether prompts can be packed as a tree. A model that can be trained in neither way is refused."""
    model = runner.model
    try:
        with torch.no_grad():
            stem = runner.stem(media, [ANY_PROMPT])
            prompt = stem.inputs["input_ids"][0].tolist() + stem.tails[0]
            example = Loaded(Reading(look(model, runner.placed(stem.inputs)), prompt), stem.without_pixels)
            exact = runner.chat.letters(plain(runner, media, [ANY_PROMPT])[0][None])

            def agrees(logits: list[torch.Tensor]) -> bool:
                return bool((runner.chat.letters(logits[0]) - exact).abs().max() <= TOLERANCES[model.dtype])

            fused, readings = Fused(model, Fusion(0), 0), [example.reading]
            if not stem.has_token_types and fused.takes(readings) and agrees(fused.logits(readings)):
                return True
            if agrees(one_by_one(runner, [example])):
                return False
    except InputError:
        raise
    except RequestFailed as error:
        raise InputError(f"Cannot train on this data: {error}. Try fewer --frames or another --layout.") from None
    except Exception as error:  # an architecture can refuse in any way it likes
        raise InputError(unsupported(model, first_line(error))) from error
    raise InputError(unsupported(model, "it sees pictures by more ways than its projector"))


def _own_pass(runner: Runner, reading: Reading, start: Inputs) -> torch.Tensor:
    tokens = torch.tensor([reading.prompt + reading.answer])
    added = tokens.shape[1] - start["input_ids"].shape[1]
    inputs = {
        name: torch.nn.functional.pad(value, (0, added)) if is_per_token(value, start) else value
        for name, value in start.items()
    }
    places, visual = is_visual(runner.model, tokens), reading.sight.projected(runner.model)
    places[:, len(reading.prompt) :] = False  # a sampled answer can hold any token

    def show(module: object, arguments: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        embedded = options["inputs_embeds"]
        shown = embedded.index_put((places.to(embedded.device),), visual.to(embedded.dtype))
        return arguments, options | {"inputs_embeds": shown}

    rows = 1 + len(reading.answer)
    with runner.model.get_decoder().register_forward_pre_hook(show, with_kwargs=True):
        inputs |= {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
        logits: torch.Tensor = runner.forward(inputs, logits_to_keep=rows).logits[0, -rows:]
    return logits[reading.kept(range(rows))]
