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
WORDS = "§"
OPENING_TOKENS = 6  # a mark may take several

Render = Callable[[str], str]  # from a template to a text that it writes


class Unthinking(NamedTuple):
    template: str
    how: str


def from_template(template: str, prompt: Render, talk: Render, marks: Collection[str]) -> Unthinking | None:
    """None unless the template makes the model think. `talk` is `prompt` with a reply of `WORDS`."""
    switched = SWITCH + template if "enable_thinking" in template else template
    asked = prompt(switched)
    if opening := next(filter(asked.rstrip().endswith, BLOCKS), None):
        space = asked.rpartition(opening)[2]
        return Unthinking(_ending_with(switched, space + BLOCKS[opening] + 2 * space), "closed")
    if switched != template and asked != prompt(template):
        return Unthinking(switched, "switched off")
    # Some send thoughts and answers to separate channels, and leave the choice to the model.
    header = _header(asked, talk, template) if re.search("think|reasoning", template) else ""
    if header.endswith(tuple(marks)) and not any(closing in header for closing in BLOCKS.values()):
        return Unthinking(_ending_with(template, header), "answer channel")
    return None


def from_model(template: str, prompt: Render, model: Any, tokenizer: Any) -> Unthinking | None:
    """None unless the model opens a block by itself, which no template shows. It is asked without a picture."""
    try:
        tokens = tokenizer(prompt(template), add_special_tokens=False, return_tensors="pt")["input_ids"]
        options = {"max_new_tokens": OPENING_TOKENS, "do_sample": False, "num_beams": 1}
        output = model.generate(input_ids=tokens.to(model.device), return_dict_in_generate=False, **options)
        said = tokenizer.decode(output[0, tokens.shape[1] :])
    except Exception:  # a model that needs a picture can say so in any way it likes
        return None
    if opening := next(filter(said.lstrip().startswith, BLOCKS), None):
        before, _, after = said.partition(opening)
        space = "\n" * after.startswith("\n")
        return Unthinking(_ending_with(template, before + opening + 2 * space + BLOCKS[opening] + 2 * space), "closed")
    return None


def _header(asked: str, talk: Render, template: str) -> str:
    """What the template writes between a prompt and the words of its reply."""
    try:
        said = talk(template)
    except (TemplateError, TypeError):  # it takes no reply, or none in parts
        return ""
    return said.removeprefix(asked).partition(WORDS)[0] if said.startswith(asked) else ""


def _ending_with(template: str, text: str) -> str:
    """Jinja drops a template's last newline, so it must not end up before the text."""
    return template.removesuffix("\n") + "{{ " + json.dumps(text, ensure_ascii=False) + " }}"
