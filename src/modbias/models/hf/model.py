"""The back end for transformers models."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import torch

from modbias.data.config import MediaConfig
from modbias.data.media.frames import Media, Shape
from modbias.data.media.transforms import MediaRef
from modbias.models.base import NO_ANSWER, NO_BIAS, Model, Request, Response, Usage
from modbias.models.batching import MediaBatch, media_batches, prepared_batches
from modbias.models.fusions.base import Fusion
from modbias.models.hf.chat import ChatProcessor
from modbias.models.hf.checks import check_engine
from modbias.models.hf.engines import ENGINES, EXACT, whole_prompts
from modbias.models.hf.faults import SMALLER_INPUT, explain_out_of_memory, is_out_of_memory, require_finite
from modbias.models.hf.fused import FusedModel
from modbias.models.hf.generation import OpenPrompt, cached_tokens, generate_from_trees, generate_padded, suits_trees
from modbias.models.hf.groups import PromptGroup, filled_batches
from modbias.models.hf.jobs import Answered, Job, prepare
from modbias.models.hf.onednn import fast_products
from modbias.models.hf.origins import Origin
from modbias.models.hf.passes import can_train
from modbias.models.hf.prefix_tree import CPU_PACK_TOKENS
from modbias.models.hf.resolution import resolution
from modbias.models.hf.runner import Runner
from modbias.models.hf.runtime import one_thread_each, quiet, without_cudnn_attention
from modbias.models.prompts import DESCRIBE, write_prompt
from modbias.utils.errors import InputError, ModelError, RequestFailed, first_line

PASSES_PER_BATCH = 2  # so that rows of like length can be found for each
SMALLEST_BUDGET = 64  # tokens
TOKENS_PER_CLIP = 512  # roughly: it decides how many clips are prepared ahead


class HFModel(Model):
    """A transformers model, run by the fastest engine that agrees with the plain pass."""

    def __init__(self, model: Any, chat: ChatProcessor, origin: Origin | None, fusion: Fusion | None) -> None:
        self.origin = origin  # a model that the caller loaded has none
        self.model, self.name = model, origin.name if origin else model.config.name_or_path or type(model).__name__
        self.shape = Shape(1, 224, 224)  # of the latest media
        bare = _without_wrapper(model)
        self.runner = Runner(bare or model, chat, FusedModel(bare, fusion, chat.closing) if fusion else None)
        self.engines = _engines(fusion) if bare else ["generate"]
        self.rejected: dict[str, str] = {}
        self.gaps: dict[object, float] = {}  # from the plain pass, for each engine and kind of media met so far

    @property
    def clips_at_once(self) -> int:
        return 1 if self._has_small_batches else max(1, self.runner.budget // TOKENS_PER_CLIP)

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

    def resolution(self, settings: MediaConfig) -> int | None:
        chat = self.runner.chat
        return resolution(chat.processor, chat.options, settings.layout, settings.frames)

    @cached_property
    def trainable(self) -> bool:
        if not self.origin or self.origin.adapter:
            return False
        with quiet():  # a new runner spares the engines' caches
            return can_train(Runner(self.runner.model, self.runner.chat), Media.grey(self.shape))

    def respond(self, requests: Iterable[Request]) -> Iterator[Answered]:
        waiting: dict[object, list[Job]] = defaultdict(list)
        with quiet():
            for jobs, failed in self._prepared(requests):
                yield from failed
                for job in jobs:
                    waiting[_kind(job)].append(job)
                for kind, alike in list(waiting.items()):
                    if sum(job.tokens for job in alike) >= self._batch_size(alike[0]):
                        yield from self._answer(waiting.pop(kind))
            for alike in waiting.values():
                yield from self._answer(alike)

    def warm_up(self) -> Callable[[], None]:
        picture = MediaRef.of(Media.grey(self.shape))
        prompts = (write_prompt(None, DESCRIBE, options) for options in (("grey", "blue"), ()))
        list(self.respond(Request(picture, prompt, max_tokens=2) for prompt in prompts))
        engines, gaps, encoder, budget = list(self.engines), dict(self.gaps), self.runner.encoder, self.runner.budget

        def restore() -> None:
            if (self.engines, self.runner.encoder) != (engines, encoder):
                self.engines, self.gaps, self.runner.encoder = list(engines), dict(gaps), encoder
                self.runner.grey_prefixes.clear()
            self.runner.budget = budget

        return restore

    @property
    def _has_small_batches(self) -> bool:
        """Whether a pass holds about one clip, as on a CPU."""
        return self.runner.budget <= CPU_PACK_TOKENS

    def _prepared(self, requests: Iterable[Request]) -> Iterator[tuple[list[Job], list[Answered]]]:
        if self._has_small_batches:  # the model needs the cores, so only decoding goes ahead of it
            yield from map(self._prepare, media_batches(requests))
            return
        with one_thread_each():
            yield from prepared_batches(requests, self._prepare, self.clips_at_once)

    @explain_out_of_memory("answer", SMALLER_INPUT)
    def _prepare(self, batch: MediaBatch) -> tuple[list[Job], list[Answered]]:
        try:
            return prepare(self.runner, batch)
        except InputError:
            raise
        except Exception as error:
            raise ModelError(f"{self.name} could not answer: {first_line(error)}.") from error

    def _batch_size(self, job: Job) -> int:
        if job.contrast is not None:
            return cached_tokens(self.runner)
        # A CPU gains nothing from waiting for the next clip.
        return 1 if self._has_small_batches else PASSES_PER_BATCH * self.runner.budget

    def _answer(self, jobs: list[Job]) -> Iterator[Answered]:
        """Answer jobs of one kind. If memory runs out, this batch and all later ones are halved."""
        self.shape = jobs[-1].views[0].picture.media.shape
        requests = [request for job in jobs for request in job.requests]
        try:
            with evaluating(self.runner.model):
                responses = self._with_best_engine(jobs)
        except RequestFailed as error:
            if len(requests) == 1:
                yield requests[0], Response.failed(error)
                return
            parts = [[job] for job in jobs] if jobs[1:] else [[jobs[0].only([n])] for n in range(len(requests))]
        except Exception as error:
            if not is_out_of_memory(error) or self.runner.budget <= SMALLEST_BUDGET:
                with explain_out_of_memory("answer", SMALLER_INPUT):
                    raise
            self.runner.budget //= 2
            parts = list(filled_batches(jobs, lambda job: job.tokens, sum(job.tokens for job in jobs) // 2))
        else:
            yield from zip(requests, responses, strict=True)
            return
        for part in parts:  # out here the error has gone, and with it the tensors that it held
            yield from self._answer(part)

    def _with_best_engine(self, jobs: list[Job]) -> list[Response]:
        groups, in_words = [job.views[0] for job in jobs], jobs[0].contrast is not None
        # The shortcuts are built around pictures, and a server's request may have none.
        usable: Collection[str] = ENGINES if groups[0].picture.media.images else EXACT
        usable = ["tree"] if jobs[0].is_biased else usable
        while True:
            if not set(usable) & set(self.engines):
                raise InputError(NO_BIAS)
            name = next(each for each in self.engines if each in usable and not (in_words and each == "fused-tree"))
            try:
                if name not in EXACT and (checked := (name, _media_kind(jobs[0]))) not in self.gaps:
                    self.gaps[checked] = check_engine(ENGINES[name], self.runner, groups)
                return self._generate(name, jobs) if in_words else self._choose(name, groups)
            except Exception as error:  # an architecture can refuse a shortcut in any way it likes
                if _is_no_fault_of_an_engine(error):
                    raise
                if name == self.engines[-1] or (in_words and name in EXACT):
                    how = " in words" if in_words else ""
                    raise ModelError(f"{self.name} could not answer{how}: {first_line(error)}.") from error
                reason = first_line(error)
            if name in EXACT or not self._give_up_encodings(groups):
                self.engines.remove(name)
                self.rejected[name] = reason
            self.gaps.clear()

    def _give_up_encodings(self, groups: list[PromptGroup]) -> bool:
        """Go back to giving the model pixels, if it does not work from encodings alone. Say whether that was done."""
        if not self.runner.encoder:
            return False
        try:
            check_engine(whole_prompts, self.runner, groups)
        except Exception as error:
            if _is_no_fault_of_an_engine(error):
                raise
            self.runner.encoder = None
            self.runner.grey_prefixes.clear()
        return not self.runner.encoder

    def _choose(self, engine: str, groups: list[PromptGroup]) -> list[Response]:
        logits = torch.stack(ENGINES[engine](self.runner, groups))
        if engine in EXACT:
            require_finite(logits, self.runner.model.dtype)
        letters = self.runner.chat.letters(logits).cpu().double()
        if letters.isnan().any():
            raise ValueError("its logits are NaN")
        prompts = (prompt for group in groups for prompt in group.prompts)
        rows = (row[: len(prompt.options)] for row, prompt in zip(letters.exp().tolist(), prompts, strict=True))
        usages = (None if isinstance(x.split, str) else Usage(length, 1) for x in groups for length in x.lengths)
        return [Response(probs=row, usage=x) if any(row) else NO_ANSWER for row, x in zip(rows, usages, strict=True)]

    def _generate(self, engine: str, jobs: list[Job]) -> list[Response]:
        questions = [OpenPrompt(job.views, n, each.max_tokens) for job in jobs for n, each in enumerate(job.requests)]
        contrast, responses = jobs[0].contrast or 0.0, dict[OpenPrompt, Response]()
        if engine in EXACT:
            for question in questions:
                responses |= generate_padded(self.model, self.runner, [question], contrast, encodes=False)
        elif engine == "tree" and suits_trees(self.runner, questions):
            responses = generate_from_trees(self.runner, questions, contrast)
        elif jobs[0].is_biased:  # the model's own `generate` takes no bias
            for question in questions:
                if not suits_trees(self.runner, [question]):
                    raise InputError(NO_BIAS)
                responses |= generate_from_trees(self.runner, [question], contrast)
        else:
            responses = generate_padded(self.model, self.runner, questions, contrast)
        return [responses[question] for question in questions]


def _media_kind(job: Job) -> tuple[bool, int]:
    media = job.views[0].picture.media
    return bool(media.seconds), min(len(media.images), 2)


def _kind(job: Job) -> object:
    return _media_kind(job), job.contrast, job.is_biased


def _is_no_fault_of_an_engine(error: Exception) -> bool:
    return isinstance(error, RequestFailed | InputError) or is_out_of_memory(error)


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
        with torch.no_grad(), without_cudnn_attention(), fast_products(next(model.parameters()).device):
            yield
    finally:
        for module in training:
            module.training = True
