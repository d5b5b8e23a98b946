"""Answers in words from a local model."""

from typing import Any

import torch
from transformers import LogitsProcessor, LogitsProcessorList

from modbias.data.media.frames import Media
from modbias.models.base import Response, Usage
from modbias.models.hf.chat import padded
from modbias.models.hf.engines import Runner
from modbias.models.hf.faults import require_finite
from modbias.models.prompts import Prompt

MAX_TOKENS = 128
PLAUSIBLE = 0.1  # of the likeliest token's probability


class ContrastiveDecoding(LogitsProcessor):
    """Subtracts the scores of row 1, which sees grey, from those of row 0, which sees the media."""

    def __init__(self, weight: float) -> None:
        self.weight = weight

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        seeing, blind = scores.log_softmax(dim=-1)
        # Without this floor a token that both rows rule out could win.
        plausible = seeing.exp() >= PLAUSIBLE * seeing.max().exp()
        return torch.where(plausible, seeing - self.weight * blind, -torch.inf).expand_as(scores)


def generate_text(model: Any, runner: Runner, media: Media, prompt: Prompt, contrast: float) -> Response:
    """Decode greedily, so that a question always gets the same answer. One that is cut short ends in an ellipsis."""

    def check(input_ids: Any, scores: Any) -> Any:
        require_finite(scores, runner.model.dtype)  # from NaN, `generate` would pick the first token and go on
        return scores

    tokenizer = runner.chat.processor.tokenizer
    rows = [runner.whole(shown, prompt) for shown in ([media, Media.grey(media.shape)] if contrast else [media])]
    length = max(row["input_ids"].shape[1] for row in rows)  # grey can take fewer tokens than a video
    rows = [padded(row, length - row["input_ids"].shape[1], 0, tokenizer.eos_token_id) for row in rows]
    inputs = runner.placed({name: torch.cat([row[name] for row in rows]) for name in rows[0]})
    output = model.generate(
        **inputs,
        max_new_tokens=MAX_TOKENS,
        do_sample=False,
        num_beams=1,
        use_cache=True,
        return_dict_in_generate=False,
        logits_processor=LogitsProcessorList([check, ContrastiveDecoding(contrast)] if contrast else [check]),
    )[0]
    reply = output[1 if runner.config.is_encoder_decoder else length :]
    text = tokenizer.decode(reply, skip_special_tokens=True).strip()
    return Response(text=f"{text} …" if len(reply) >= MAX_TOKENS else text, usage=Usage(length, len(reply)))
