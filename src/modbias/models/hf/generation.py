"""Answers in words, many at once. Decoding is greedy, so that a question always gets the same answer."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import torch
from transformers import LogitsProcessor, LogitsProcessorList, RepetitionPenaltyLogitsProcessor

from modbias.data.splits import group_by
from modbias.models.base import REPLY_TOKENS, Response, Usage
from modbias.models.hf.attention_bias import with_bias
from modbias.models.hf.chat import Inputs, of_media, padded
from modbias.models.hf.faults import require_finite
from modbias.models.hf.features import fits_window
from modbias.models.hf.groups import PromptGroup, padded_batches, shapes
from modbias.models.hf.prefix_tree import as_rows
from modbias.models.hf.runner import Runner
from modbias.models.hf.trees import Leaf, continued, gather, stackable, walk

MAX_TOKENS = REPLY_TOKENS
PLAUSIBLE = 0.1  # of the likeliest token's probability

# The settings of a model's generation config that `generate_from_trees` follows, or that greedy decoding ignores.
KNOWN_SETTINGS = {"bos_token_id", "eos_token_id", "pad_token_id", "repetition_penalty", "transformers_version"}
KNOWN_SETTINGS |= {"do_sample", "temperature", "top_k", "top_p", "min_p", "num_beams", "max_length", "max_new_tokens"}
KNOWN_SETTINGS |= {"use_cache", "cache_implementation", "output_attentions", "output_hidden_states"}


class OpenPrompt(NamedTuple):
    """A prompt of a group and, for contrastive decoding, the same about grey."""

    views: tuple[PromptGroup, ...]
    place: int
    max_tokens: int | None = None

    @property
    def length(self) -> int:
        return max(group.lengths[self.place] for group in self.views)


class ContrastiveDecoding(LogitsProcessor):
    """Subtracts the scores of the later half of the rows, which see grey, from those of the rows that see the media."""

    def __init__(self, weight: float) -> None:
        self.weight = weight

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        seeing, blind = scores.log_softmax(dim=-1).chunk(2)
        # Without this floor a token that both rows rule out could win.
        plausible = seeing.exp() >= PLAUSIBLE * seeing.amax(dim=-1, keepdim=True).exp()
        return torch.where(plausible, seeing - self.weight * blind, -torch.inf).repeat(2, 1)


def cached_tokens(runner: Runner) -> int:
    """How many tokens of prompts are continued at once. A step is bound by memory, so a CPU too gains from many."""
    return runner.budget * (12 if runner.model.device.type == "cpu" else 2)


def suits_trees(runner: Runner, questions: Sequence[OpenPrompt]) -> bool:
    settings = {name for name in runner.model.generation_config.to_diff_dict() if not name.startswith("_")}
    groups = list(dict.fromkeys(group for each in questions for group in each.views))
    longest = max(max(group.lengths) for group in groups) + max(_limit(runner, each) for each in questions)
    return settings <= KNOWN_SETTINGS and fits_window(runner.model, longest) and len(stackable(runner, groups)) == 1


def generate_from_trees(runner: Runner, questions: Sequence[OpenPrompt], contrast: float) -> dict[OpenPrompt, Response]:
    """Run the prompts as prefix trees, and go on from their ends. A reply that has ended leaves its batch."""
    groups = list(dict.fromkeys(group for each in questions for group in each.views))
    leaves = {(leaf.group, leaf.place): leaf for leaf in walk(runner, groups)}
    responses = {}
    for batch in padded_batches(questions, lambda each: each.length * len(each.views), cached_tokens(runner)):
        limits = [_limit(runner, each) for each in batch]
        replies = _decode(runner, [leaves[row] for row in _rows(batch)], limits, contrast)
        for question, reply in zip(batch, replies, strict=True):
            responses[question] = _response(runner, question.views[0].lengths[question.place], reply)
    return responses


def generate_padded(
    model: Any, runner: Runner, questions: Sequence[OpenPrompt], contrast: float, encodes: bool = True
) -> dict[OpenPrompt, Response]:
    """Give whole prompts to the model's own `generate`. With `encodes`, their pictures are encoded once, before."""
    wholes = {(x, place): runner.whole(x.picture.media, x.prompts[place]) for x, place in _rows(questions)}
    encoded = runner.encode([group.picture for group, _ in wholes], list(wholes.values())) if encodes else {}
    responses = {}
    kinds = group_by(questions, lambda x: (_limit(runner, x), shapes(of_media(wholes[x.views[0], x.place]))))
    for (limit, _), alike in kinds.items():
        for batch in padded_batches(alike, lambda each: each.length * len(each.views), cached_tokens(runner)):
            rows = [wholes[row] for row in _rows(batch)]
            inputs = runner.batch([group.picture for group, _ in _rows(batch)], _left_padded(rows), encoded)
            output = model.generate(
                **runner.placed(inputs),
                max_new_tokens=limit,
                do_sample=False,
                num_beams=1,
                use_cache=True,
                return_dict_in_generate=False,
                logits_processor=_processors(runner, contrast),
            )
            replies = output[:, 1 if runner.config.is_encoder_decoder else inputs["input_ids"].shape[1] :].tolist()
            for question, row, reply in zip(batch, rows, replies, strict=False):
                words = len(list(takewhile(lambda token: token not in _ends(runner), reply)))
                responses[question] = _response(runner, row["input_ids"].shape[1], reply[: words + 1])
    return responses


def _decode(runner: Runner, leaves: list[Leaf], limits: list[int], contrast: float) -> list[list[int]]:
    """Return the reply of each question. With a contrast, the later half of the leaves are their grey views."""
    device, dtype, views = runner.model.device, runner.model.dtype, 2 if contrast else 1
    processors, ends = _processors(runner, contrast), _ends(runner)
    if (penalty := runner.model.generation_config.repetition_penalty) not in (None, 1):
        processors.insert(0, RepetitionPenaltyLogitsProcessor(penalty))
    prompts = [x.group.shared.inputs["input_ids"][0].tolist() + x.group.shared.suffixes[x.place] for x in leaves]
    history = torch.from_numpy(as_rows(prompts, -1)).to(device)
    mask = torch.where(history < 0, torch.finfo(dtype).min, 0.0).to(dtype)[:, None, None]
    mask = with_bias(mask, [leaf.group for leaf in leaves])
    history = torch.where(history < 0, history[:, :1], history)  # a token is penalised once, however often it came
    cache, logits = gather(runner, [leaf.past for leaf in leaves]), torch.stack([leaf.logits for leaf in leaves])
    positions = torch.tensor([[leaf.past.position] for leaf in leaves], device=device)
    replies: list[list[int]] = [[] for _ in range(len(leaves) // views)]
    unfinished = replies
    for step in range(max(limits)):
        tokens = processors(history, logits.float().to(device)).argmax(dim=-1, keepdim=True)  # type: ignore[arg-type]
        for reply, token in zip(unfinished, tokens[:, 0].tolist(), strict=False):
            reply.append(token)
        going_on = [x for x, reply in enumerate(unfinished) if reply[-1] not in ends and step + 1 < limits[x]]
        if not going_on:
            break
        if len(going_on) < len(unfinished):
            rows = [view * len(unfinished) + place for view in range(views) for place in going_on]
            unfinished, leaves = [unfinished[place] for place in going_on], [leaves[row] for row in rows]
            limits = [limits[place] for place in going_on]
            cache.reorder_cache(kept := torch.tensor(rows, device=device))  # type: ignore[arg-type]
            tokens, history, mask, positions = tokens[kept], history[kept], mask[kept], positions[kept]
        history, mask = torch.cat([history, tokens], dim=1), torch.nn.functional.pad(mask, (0, 1))
        inputs = continued([x.group for x in leaves], tokens) | {
            "position_ids": positions + step,
            "attention_mask": mask,
        }
        logits = runner.forward(inputs, cache=cache, use_cache=True).logits[:, -1]
    return replies


def _limit(runner: Runner, question: OpenPrompt) -> int:
    """The most tokens of a reply. One with a limit of its own also ends where the model's context does."""
    if not question.max_tokens:
        return MAX_TOKENS
    context = getattr(runner.config, "max_position_embeddings", None)
    return max(1, min(question.max_tokens, context - question.length)) if context else question.max_tokens


def _rows(questions: Sequence[OpenPrompt]) -> list[tuple[PromptGroup, int]]:
    """The prompts about the media, and then any about grey."""
    return [(each.views[view], each.place) for view in range(len(questions[0].views)) for each in questions]


def _left_padded(rows: list[Inputs]) -> list[Inputs]:
    """Pad with a token that the row has already, so that a penalty for repetition finds nothing new."""
    width = max(row["input_ids"].shape[1] for row in rows)
    return [padded(row, width - row["input_ids"].shape[1], 0, int(row["input_ids"][0, -1])) for row in rows]


def _processors(runner: Runner, contrast: float) -> LogitsProcessorList:
    def check(input_ids: Any, scores: Any) -> Any:
        require_finite(scores, runner.model.dtype)  # from NaN, the first token would be picked
        return scores

    return LogitsProcessorList([check, ContrastiveDecoding(contrast)] if contrast else [check])


def _ends(runner: Runner) -> list[int | None]:
    ends = runner.model.generation_config.eos_token_id
    return ends if isinstance(ends, list) else [ends]


def _response(runner: Runner, prompt_tokens: int, reply: list[int]) -> Response:
    text = runner.chat.processor.tokenizer.decode(reply, skip_special_tokens=True).strip()
    return Response.in_words(text, Usage(prompt_tokens, len(reply)), was_cut=reply[-1] not in _ends(runner))
