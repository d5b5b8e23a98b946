"""Turning prompts into a model's tokens, through its own processor and chat template."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import compress
from string import ascii_uppercase as LETTERS
from typing import Any

import numpy as np
import torch
from jinja2 import TemplateError
from transformers.video_utils import VideoMetadata

from modbias.data.config import Layout
from modbias.data.media.frames import Media, Shape
from modbias.models.hf import thinking
from modbias.models.hf.prefix_tree import as_rows, shared_length
from modbias.models.hf.runtime import quiet
from modbias.models.prompts import Prompt
from modbias.utils.errors import InputError, RequestFailed, first_line

Inputs = dict[str, torch.Tensor]
Parts = list[dict[str, Any]]  # messages, or their content

# For models from before chat templates. Video-LLaVA is documented with this one.
USER_ASSISTANT = """{{% for message in messages -%}}
{{{{ message['role'] | upper }}}}: {{% for part in message['content'] -%}}
{{{{ part['text'] if part['type'] == 'text' else {placeholders}[part['type']] }}}}{{% endfor -%}}
{{{{ eos_token if message['role'] == 'assistant' else ' ' }}}}{{% endfor %}}ASSISTANT:"""
MILLISECONDS = 1000
OPENINGS = 64  # how many starts of prompts are remembered
UNSPLITTABLE = "the prompts cannot be split after the media"


@dataclass(frozen=True)
class SharedPrefix:
    """The start that prompts share, up to the end of the media, and the tokens that each adds to it."""

    inputs: Inputs
    suffixes: list[list[int]]

    @property
    def length(self) -> int:
        return self.inputs["input_ids"].shape[1]

    @property
    def has_token_types(self) -> bool:
        """Whether visual tokens are treated unlike words. In half precision, a check could miss that."""
        return any(name.endswith("token_type_ids") for name in self.inputs)


class ChatProcessor:
    """A processor with its chat template. `lead` is a text that the model was trained to read before the media."""

    def __init__(self, processor: Any, full_resolution: bool, layout: Layout, lead: str = "") -> None:
        kind = "video" if layout == "video" else "image"
        if not hasattr(processor, "tokenizer"):
            raise InputError("The processor takes no text. Use the model's own, from AutoProcessor.")
        if getattr(processor, f"{kind}_processor", None) is None:
            other = "grid or frames" if layout == "video" else "video"
            raise InputError(f"The model's processor takes no {kind}s. Try --layout {other}.")
        self.processor, self.lead = processor, lead
        self.options = {} if full_resolution else _one_tile(getattr(processor, "image_processor", None))
        own = processor.chat_template
        self.own_template: str | None = own.get("default") if isinstance(own, dict) else own
        self.template = None if own else _user_assistant(processor, kind)  # in place of the processor's
        self.thinking: str | None = None  # how it is kept from thinking, if it would
        added = [*processor.tokenizer.get_added_vocab(), *map(str, processor.all_special_multimodal_tokens)]
        self.control_tokens = [token for token in added if not token[0].isalnum() and len(token.strip()) > 1]
        self._control = re.compile("|".join(map(re.escape, self.control_tokens)))
        self._opening = lru_cache(OPENINGS)(self._find_opening)
        self.letter_tokens = [letter_tokens(processor.tokenizer, letter) for letter in LETTERS]
        self._letter_table = as_rows(self.letter_tokens, -1)
        one, two = (self._render(_chat("", [{"type": kind}] * count, "A")) for count in (1, 2))
        if one == two and own:
            raise InputError(
                f"The model's chat template leaves {kind}s out, so it would see nothing. "
                "Use another --layout, or the processor that the model came with."
            )
        if self.own_template:
            render = partial(self._render, _chat("", [{"type": kind}], "A"))
            self.template, self.thinking = thinking.from_template(self.own_template, render, self.control_tokens)

    @quiet()
    def detect_thinking(self, model: Any) -> None:
        """Amend the template if the model starts to think by itself. Call it before any prompt is made."""
        if self.own_template and not self.thinking:
            render, tokenizer = partial(self._render, _chat("", [], thinking.QUESTION)), self.processor.tokenizer
            self.template, self.thinking = thinking.from_model(self.own_template, render, model, tokenizer)

    def inputs(self, media: Media, prefix: str, text: str, system: str = "") -> Inputs:
        """A whole prompt, exactly as the processor makes it."""
        try:
            inputs = self.processor.apply_chat_template(
                self._chat(system, prefix, _shown(media), text),
                chat_template=self.template,
                add_generation_prompt=True,
                tokenize=True,
                return_dict=True,
                return_tensors="pt",
                processor_kwargs=_video_options(media) if media.seconds else dict(self.options),
            )
        except ValueError as error:
            raise RequestFailed(f"the processor refused the input: {first_line(error)}") from error
        return {name: value for name, value in inputs.items() if isinstance(value, torch.Tensor)}

    def shared_prefix(self, media: Media, prompts: Sequence[Prompt]) -> SharedPrefix:
        """Split prompts with one system message and prefix, processing the pictures only once."""
        prefix, system = prompts[0].prefix, prompts[0].system
        suffixes = self.suffixes(media, prefix, [prompt.text for prompt in prompts], system)
        return SharedPrefix(self.prefix_inputs(media, prefix, system), suffixes)

    def prefix_inputs(self, media: Media, prefix: str, system: str) -> Inputs:
        """What the processor makes of a prompt, up to the end of the media."""
        _, first = self._opening(_placeholders(media), prefix, system)
        inputs = self.inputs(media, prefix, "A", system)
        end = inputs["input_ids"].shape[1] - len(first)
        if inputs["input_ids"][0, end:].tolist() != first:
            raise ValueError(UNSPLITTABLE)
        return up_to(inputs, end)

    def suffixes(self, media: Media, prefix: str, texts: list[str], system: str = "") -> list[list[int]]:
        """The tokens of each prompt that come after the media."""
        opening, _ = self._opening(_placeholders(media), prefix, system)
        prompts = self._tokens(_placeholders(media), prefix, texts, system)
        if any(tokens[: len(opening)] != opening for tokens in prompts):
            raise ValueError(UNSPLITTABLE)
        return [tokens[len(opening) :] for tokens in prompts]

    def _find_opening(self, placeholders: tuple[str, ...], prefix: str, system: str) -> tuple[list[int], list[int]]:
        """Split the prompt "A" where its text begins. That is where two one-letter texts part ways."""
        first, second = self._tokens(placeholders, prefix, ["A", "B"], system)
        return first[: (start := shared_length(first, second))], first[start:]

    def _tokens(self, placeholders: tuple[str, ...], prefix: str, texts: list[str], system: str) -> list[list[int]]:
        """Whole prompts with a bare placeholder for each picture."""
        chats = [self._chat(system, prefix, [{"type": kind} for kind in placeholders], text) for text in texts]
        rendered = self.processor.apply_chat_template(chats, chat_template=self.template, add_generation_prompt=True)
        encoded = self.processor.tokenizer(rendered, add_special_tokens=False, return_attention_mask=True)
        # A processor that is at work in another thread can have turned the tokenizer's padding on.
        return [list(compress(*row)) for row in zip(encoded["input_ids"], encoded["attention_mask"], strict=True)]

    @property
    def closing(self) -> int:
        """How many tokens the template puts after the user's words."""
        first, second = self._tokens(("image",), "", ["A", "B"], "")
        return shared_length(first[::-1], second[::-1])

    def reply(self, text: str) -> list[int]:
        """The tokens of a reply with this text, and the one that ends it."""
        spaced = self.thinking or self._render(_chat("", [], "A"))[-1].isspace()
        return [*self._encode(("" if spaced else " ") + self._as_text(text)), self.processor.tokenizer.eos_token_id]

    def follow_up(self, text: str) -> list[int]:
        """The tokens between one reply and the next, when the user says `text`. The first ends the earlier reply."""
        dialogue = self._render([*_chat("", [], "A"), _message("assistant", "§"), *_chat("", [], text)])
        if text not in (after := dialogue.partition("§")[2]):
            raise InputError("The model's chat template takes only one question, and GRPO asks a second.")
        return self._encode(after)

    def words(self, text: str) -> list[int]:
        return self._encode(self._as_text(text))

    def letters(self, logits: torch.Tensor) -> torch.Tensor:
        """For each row, the log-probability of each letter, over its spellings."""
        rows = logits.float().log_softmax(dim=-1)
        tokens = torch.from_numpy(self._letter_table).to(rows.device)
        return rows[:, tokens].masked_fill(tokens < 0, -torch.inf).logsumexp(dim=-1)

    def _encode(self, text: str) -> list[int]:
        return list(self.processor.tokenizer.encode(text, add_special_tokens=False))

    def _render(self, chat: Parts, template: str | None = None, reply: str = "") -> str:
        chat = [*chat, _message("assistant", reply)] if reply else chat
        template = template or self.template
        return str(self.processor.apply_chat_template(chat, chat_template=template, add_generation_prompt=not reply))

    def _chat(self, system: str, prefix: str, media: Parts, text: str) -> Parts:
        """The messages of a prompt. If the template has no place for a system message, it opens the user's turn."""
        system, before = self._as_text(system), "\n".join(filter(None, (self.lead, self._as_text(prefix))))
        if system and self.takes_system:
            return [_message("system", system), *_chat(before, media, self._as_text(text))]
        return _chat(f"{system}\n\n{before}" if system else before, media, self._as_text(text))

    @cached_property
    def takes_system(self) -> bool:
        """Whether the template writes a system message's text, and not nothing or the list that holds it."""
        try:
            written = self._render([_message("system", "§"), *_chat("", [], "A")])
        except (TemplateError, TypeError, ValueError):
            return False
        return "§" in written and "'§'" not in written

    def _as_text(self, text: str) -> str:
        """Break up "<image>" and its like with an invisible space.

        transformers has `sanitize_control_tokens` for this, but Gemma 3's processor fails on what it lets through.
        """
        for token in self.control_tokens if self._control.search(text) else ():
            text = text.replace(token, f"{token[0]}\N{ZERO WIDTH SPACE}{token[1:]}")
        return text


def is_per_token(name: str, inputs: Inputs) -> bool:
    return inputs[name].shape[:2] == inputs["input_ids"].shape and not name.startswith("pixel_")


def up_to(inputs: Inputs, end: int) -> Inputs:
    """The inputs of a prompt's first `end` tokens."""
    return {name: value[:, :end] if is_per_token(name, inputs) else value for name, value in inputs.items()}


def of_media(inputs: Inputs) -> Inputs:
    """The inputs that describe the pictures, whatever the words are."""
    return {name: value for name, value in inputs.items() if not is_per_token(name, inputs)}


def without_pixels(inputs: Inputs) -> Inputs:
    return {name: value for name, value in inputs.items() if not name.startswith("pixel_")}


def padded(inputs: Inputs, left: int, right: int, token: int = 0) -> Inputs:
    """Pad the token ids with `token`, and any other per-token tensor with 0."""
    return inputs | {
        name: torch.nn.functional.pad(
            value, (0, 0) * (value.ndim - 2) + (left, right), value=token if name == "input_ids" else 0
        )
        for name, value in inputs.items()
        if is_per_token(name, inputs)
    }


def conversation(media: Media, prefix: str, text: str) -> Parts:
    return _chat(prefix, _shown(media), text)


def _placeholders(media: Media) -> tuple[str, ...]:
    return ("video",) if media.seconds else ("image",) * len(media.images)


def _shown(media: Media) -> Parts:
    if media.seconds:
        return [{"type": "video", "video": _as_tensor(media)}]
    return [{"type": "image", "image": image} for image in media.images]


def _chat(prefix: str, media: Parts, text: str) -> Parts:
    before = [{"type": "text", "text": prefix}] if prefix else []
    return [{"role": "user", "content": [*before, *media, {"type": "text", "text": text}]}]


def _message(role: str, text: str) -> dict[str, Any]:
    return {"role": role, "content": [{"type": "text", "text": text}]}


def _as_tensor(media: Media) -> torch.Tensor:
    return torch.from_numpy(np.stack([np.asarray(image) for image in media.images])).permute(0, 3, 1, 2).contiguous()


def _video_options(media: Media) -> dict[str, Any]:
    """Describe the clip as having one frame a millisecond, since processors work times out from frame numbers."""
    timing = VideoMetadata(
        total_num_frames=round(media.seconds * MILLISECONDS),
        fps=MILLISECONDS,
        duration=media.seconds,
        frames_indices=[round(time * MILLISECONDS) for time in media.times],
        width=media.shape.width,
        height=media.shape.height,
    )
    return {"do_sample_frames": False, "video_metadata": [timing]}


def _user_assistant(processor: Any, kind: str) -> str:
    """Write a template for a processor that has none. Some add the media's tokens; others want a placeholder."""
    tokens = {name: str(getattr(processor, f"{name}_token", "")) for name in ("image", "video")}
    grey = Media.grey(Shape(1, 224, 224))
    media = {"videos": [_as_tensor(grey)]} if kind == "video" else {"images": list(grey.images)}
    try:
        adds_its_own = tokens[kind] in processor.tokenizer.decode(processor(text=["A"], **media)["input_ids"][0])
    except ValueError:
        adds_its_own = False
    placeholders = {name: "" if adds_its_own else f"{token}\n" for name, token in tokens.items()}
    return USER_ASSISTANT.format(placeholders=placeholders)


def _one_tile(image_processor: Any) -> dict[str, Any]:
    """Stop a processor from enlarging each picture and cutting it into a dozen tiles."""
    if not getattr(image_processor, "do_image_splitting", False):
        return {}
    tile = getattr(image_processor, "max_image_size", None)
    return {"do_image_splitting": False} | ({"size": dict(tile)} if tile else {})


def letter_tokens(tokenizer: Any, letter: str) -> list[int]:
    """The tokens with which an answer of this letter can start: with a space before it, or without."""
    tokens = {tokenizer.encode(text, add_special_tokens=False)[-1] for text in (letter, f" {letter}")}
    tokens |= {tokenizer.convert_tokens_to_ids(letter)} - {None}
    return sorted(token for token in tokens if tokenizer.decode([token]).strip() == letter)
