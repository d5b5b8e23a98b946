"""The back end for transformers models."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from transformers import LogitsProcessor, LogitsProcessorList

from modbias.data.media.frames import Media, Shape
from modbias.data.splits import group_by
from modbias.models.base import NO_ANSWER, Request, Response, Usage
from modbias.models.batching import BatchModel
from modbias.models.fusions.base import Fusion
from modbias.models.hf.chat import ChatProcessor, padded
from modbias.models.hf.engines import ENGINES, Engine, Runner, generate, plain
from modbias.models.hf.faults import SMALLER_INPUT, explain_out_of_memory, require_finite
from modbias.models.hf.fused import FusedModel
from modbias.models.hf.onednn import fast_products
from modbias.models.hf.origins import Origin
from modbias.models.hf.passes import can_train
from modbias.models.hf.runtime import quiet
from modbias.models.prompts import Prompt
from modbias.utils.errors import InputError, ModelError, RequestFailed, first_line

MAX_TOKENS = 128
PLAUSIBLE = 0.1  # of the likeliest token's probability

PROMPTS_PER_CALL = 512  # bounds the logits held at once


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


class HFModel(BatchModel):
    """A transformers model, run by the fastest engine that agrees with the plain pass."""

    def __init__(self, model: Any, chat: ChatProcessor, origin: Origin | None, fusion: Fusion | None) -> None:
        self.model, self.origin = model, origin  # a model that the caller loaded has no origin
        self.name = origin.name if origin else model.config.name_or_path or type(model).__name__
        self.shape = Shape(1, 224, 224)  # of the latest media
        bare = _without_wrapper(model)
        self.runner = Runner(bare or model, chat, FusedModel(bare, fusion, chat.closing) if fusion else None)
        self.engines = _engines(fusion) if bare else ["generate"]
        self.rejected: dict[str, str] = {}
        self.gaps: dict[tuple[bool, bool], float] = {}  # from the plain pass, for each kind of media met so far

    @property
    def details(self) -> dict[str, Any]:
        model, chat = self.runner.model, self.runner.chat
        return {
            "revision": self.origin.revision if self.origin else None,
            "device": str(model.device),
            "dtype": str(model.dtype).removeprefix("torch."),
            "processor_options": chat.options,
            "chat_template": "its own" if chat.own_template else "USER/ASSISTANT",
            "thinking": chat.thinking,
            "engine": self.engines[0],
            "engine_gap": max(self.gaps.values(), default=None),
            "engines_rejected": self.rejected,
        }

    @cached_property
    def trainable(self) -> bool:
        if not self.origin or self.origin.adapter:
            return False
        with quiet():  # a new runner spares the engines' caches
            return can_train(Runner(self.runner.model, self.runner.chat), Media.grey(self.shape))

    def choose(self, media: Media, requests: Sequence[Request]) -> list[Response]:
        try:
            rows = self.score(media, [request.prompt for request in requests])
        except RequestFailed as error:
            return [Response.failed(error)] * len(requests)
        return [Response(probs=row) if any(row) else NO_ANSWER for row in rows]

    def score(self, media: Media, prompts: Sequence[Prompt]) -> list[list[float]]:
        """Return the probability of each option's letter, for each prompt."""
        answers: dict[Prompt, list[float]] = {}
        self.shape = media.shape
        with quiet(), evaluating(self.runner.model):
            for _, same_prefix in group_by(prompts, lambda prompt: (prompt.system, prompt.prefix)).items():
                waiting = sorted(same_prefix, key=lambda prompt: prompt.text)
                for start in range(0, len(waiting), PROMPTS_PER_CALL):
                    batch = waiting[start : start + PROMPTS_PER_CALL]
                    answers.update(zip(batch, (row.exp().tolist() for row in self._run(media, batch)), strict=True))
        return [answers[prompt] for prompt in prompts]

    def generate(self, media: Media, request: Request) -> Response:
        try:
            with quiet(), evaluating(self.runner.model), explain_out_of_memory("answer", SMALLER_INPUT):
                return generate_text(self.model, self.runner, media, request.prompt, request.contrast)
        except RequestFailed as error:
            return Response.failed(error)
        except InputError:
            raise
        except Exception as error:
            raise ModelError(f"{self.name} could not answer in words: {first_line(error)}.") from error

    def _run(self, media: Media, prompts: Sequence[Prompt]) -> list[torch.Tensor]:
        kind = (bool(media.seconds), len(media.images) > 1)
        while True:
            engine = ENGINES[self.engines[0]]
            try:
                with explain_out_of_memory("answer", SMALLER_INPUT):
                    if engine not in (plain, generate) and kind not in self.gaps:
                        self.gaps[kind] = self._check(engine, media, prompts[0])
                    return self._letters(engine, media, prompts)
            except (RequestFailed, InputError):  # no fault of the engine
                raise
            except Exception as error:  # an architecture can refuse a shortcut in any way it likes
                if len(self.engines) == 1:
                    raise ModelError(f"{self.name} could not answer: {first_line(error)}.") from error
                self.rejected[self.engines.pop(0)] = first_line(error)
                self.gaps.clear()

    def _check(self, engine: Engine, media: Media, prompt: Prompt) -> float:
        """Compare one prompt with the plain pass, placing it behind a branch that it must not see."""
        pair = [replace(prompt, text=f"{prompt.text}\n{ending}") for ending in ("One letter only.", "Be brief.")]
        later = max(range(2), key=lambda index: self.runner.chat.tokens(media, prompt.prefix, [pair[index].text]))
        exact = self._letters(plain, media, [pair[later]])[0]  # first, so that the engine reuses its encoding
        fast = self._letters(engine, media, pair)[later]
        gap = float((fast - exact).abs().max())
        if not gap <= self.runner.tolerance:
            raise ValueError(f"its log-probabilities differ from the plain pass by {gap:.3g}")
        return gap

    def _letters(self, engine: Engine, media: Media, prompts: Sequence[Prompt]) -> list[torch.Tensor]:
        logits = torch.stack(engine(self.runner, media, prompts))
        if engine in (plain, generate):
            require_finite(logits, self.runner.model.dtype)
        letters = self.runner.chat.letters(logits).cpu().double()
        if letters.isnan().any():
            raise ValueError("its logits are NaN")
        return [row[: len(prompt.options)] for row, prompt in zip(letters, prompts, strict=True)]


def _without_wrapper(model: Any) -> Any:
    """The transformers model with its adapted layers, or None if the adapter works through PEFT's wrapper."""
    if not hasattr(model, "get_base_model"):
        return model
    config = model.active_peft_config
    wrapped = config.is_prompt_learning or config.peft_type in ("XLORA", "POLY")
    return None if wrapped or getattr(config, "alora_invocation_tokens", None) else model.get_base_model()


def _engines(fusion: Fusion | None) -> list[str]:
    if fusion is None:
        return [name for name in ENGINES if name != "fused-tree"]
    # With any other fusion, the media is no prefix that prompts share.
    return list(ENGINES) if type(fusion) is Fusion else ["fused-tree", "whole-prompts", "plain"]


@contextmanager
def evaluating(model: torch.nn.Module) -> Iterator[None]:
    """Turn dropout and gradients off, and leave a caller's model as it was."""
    training = [module for module in model.modules() if module.training]
    for module in training:
        module.training = False
    try:
        with torch.no_grad(), fast_products(next(model.parameters()).device):
            yield
    finally:
        for module in training:
            module.training = True
