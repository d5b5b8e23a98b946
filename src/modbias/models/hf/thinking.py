"""Getting a thinking model to answer at once, since its first token is what is scored and trained."""

import json
import re
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from jinja2 import TemplateError

BLOCKS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<seed:think>": "</seed:think>",
    "◁think▷": "◁/think▷",
    "[THINK]": "[/THINK]",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|channel>thought": "<channel|>",
}
SWITCH = "{% set enable_thinking = false %}\n"
QUESTION = "Which is a fruit?\nA. pear\nB. chair\nAnswer with the letter only."
OPENING_TOKENS = 6  # a mark may take several

Render = Callable[..., str]  # writes a question with a template and, if one is given, a reply


class Amendment(NamedTuple):
    """A template that stops the thinking, and how; empty if none is needed."""

    template: str | None = None
    how: str | None = None


def from_template(template: str, render: Render, marks: Collection[str]) -> Amendment:
    """Amend a template that makes the model think. `marks` are the special tokens."""
    switched = SWITCH + template if "enable_thinking" in template else template
    asked = render(switched)
    if opening := next(filter(asked.rstrip().endswith, BLOCKS), None):
        space = asked.rpartition(opening)[2]
        return Amendment(_ending_with(switched, space + BLOCKS[opening] + 2 * space), "closed")
    if switched != template and asked != render(template):
        return Amendment(switched, "switched off")
    # Some send thoughts and answers to separate channels, and leave the choice to the model.
    header = _header(asked, render, template) if re.search("think|reasoning", template) else ""
    if header.endswith(tuple(marks)) and not any(closing in header for closing in BLOCKS.values()):
        return Amendment(_ending_with(template, header), "answer channel")
    return Amendment()


def from_model(template: str, render: Render, model: Any, tokenizer: Any) -> Amendment:
    """Amend the template if the model, asked without a picture, opens a block of thoughts by itself."""
    try:
        tokens = tokenizer(render(template), add_special_tokens=False, return_tensors="pt")["input_ids"]
        options = {"max_new_tokens": OPENING_TOKENS, "do_sample": False, "num_beams": 1}
        output = model.generate(input_ids=tokens.to(model.device), return_dict_in_generate=False, **options)
        reply = tokenizer.decode(output[0, tokens.shape[1] :])
    except Exception:  # a model that needs a picture can fail in any way
        return Amendment()
    if opening := next(filter(reply.lstrip().startswith, BLOCKS), None):
        before, _, after = reply.partition(opening)
        space = "\n\n" if after.startswith("\n") else ""
        return Amendment(_ending_with(template, before + opening + space + BLOCKS[opening] + space), "closed")
    return Amendment()


def _header(asked: str, render: Render, template: str) -> str:
    """What the template writes between a prompt and the words of its reply."""
    try:
        dialogue = render(template, reply="§")
    except (TemplateError, TypeError):  # it takes no reply, or none in parts
        return ""
    return dialogue.removeprefix(asked).partition("§")[0] if dialogue.startswith(asked) else ""


def _ending_with(template: str, text: str) -> str:
    """Append a text to a template's prompts, without the last newline, which Jinja would have dropped."""
    literal = json.dumps(text, ensure_ascii=False)
    return template.removesuffix("\n") + "{{ " + literal + ' if add_generation_prompt else "" }}'
