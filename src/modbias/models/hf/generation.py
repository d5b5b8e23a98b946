"""Answers in words from a local model."""

from typing import Any

import torch
from transformers import LogitsProcessor, LogitsProcessorList

from modbias.data.media.frames import Media
from modbias.models.base import Response, Usage
from modbias.models.hf.chat import Inputs, is_per_token
from modbias.models.hf.engines import Runner
from modbias.models.hf.faults import require_finite
from modbias.models.prompts import Prompt

MAX_TOKENS = 128
PLAUSIBLE = 0.1  # of the likeliest token's probability


class FiniteCheck(LogitsProcessor):
    """From NaN, `generate` would pick the vocabulary's first token and go on."""

    def __init__(self, dtype: torch.dtype) -> None:
        self.dtype = dtype

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        require_finite(scores, self.dtype)
        return scores


class ContrastiveDecoding(LogitsProcessor):
    """Row 0 sees the media and row 1 sees grey. Both go on with the token that row 0 gains most on."""

    def __init__(self, weight: float) -> None:
        self.weight = weight

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        seeing, blind = scores.log_softmax(dim=-1)
        # Without this floor a token that both rows rule out could win.
        plausible = seeing.exp() >= PLAUSIBLE * seeing.max().exp()
        return torch.where(plausible, seeing - self.weight * blind, -torch.inf).expand_as(scores)


def generate_text(model: Any, runner: Runner, media: Media, prompt: Prompt, contrast: float) -> Response:
    """Greedy, so that the same question gets the same answer. An answer that is cut short ends in an ellipsis."""
    tokenizer = runner.chat.processor.tokenizer
    rows = [runner.whole(shown, prompt) for shown in ([media, Media.grey(media.shape)] if contrast else [media])]
    inputs = runner.placed(_batched(rows, tokenizer.eos_token_id))
    output = model.generate(
        **inputs,
        max_new_tokens=MAX_TOKENS,
        do_sample=False,
        num_beams=1,
        use_cache=True,
        return_dict_in_generate=False,
        logits_processor=LogitsProcessorList(
            [FiniteCheck(runner.model.dtype), *[ContrastiveDecoding(contrast)] * bool(contrast)]
        ),
    )[0]
    said = output[1 if runner.config.is_encoder_decoder else inputs["input_ids"].shape[1] :]
    text = tokenizer.decode(said, skip_special_tokens=True).strip()
    usage = Usage(inputs["input_ids"].shape[1], len(said))
    return Response(text=f"{text} …" if len(said) >= MAX_TOKENS else text, usage=usage)


def _batched(rows: list[Inputs], filler: int) -> Inputs:
    """Grey can take fewer tokens than a video, and is then padded on the left."""
    length = max(row["input_ids"].shape[1] for row in rows)

    def padded(row: Inputs, name: str) -> torch.Tensor:
        if (missing := length - row["input_ids"].shape[1]) and is_per_token(row[name], row):
            return torch.nn.functional.pad(row[name], (missing, 0), value=filler if name == "input_ids" else 0)
        return row[name]

    return {name: torch.cat([padded(row, name) for row in rows]) for name in rows[0]}
