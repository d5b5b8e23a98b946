"""The words of a question."""

import re
from dataclasses import dataclass
from functools import lru_cache
from string import ascii_uppercase as LETTERS

from modbias.utils.errors import InputError

DESCRIBE = "Describe this in one sentence."
ANSWER_FORMAT = "Answer with the letter."
BE_BRIEF = "Answer with a word or a short phrase."

PLACEHOLDERS = ("media", "caption", "question", "options")
PLACEHOLDER = re.compile(r"\{\{ *([A-Za-z_]\w*) *\}\}|\{([A-Za-z_]\w*)\}")  # other braces, as in JSON, are text
CAPTIONED = "Caption: {caption}\n"
IN_WORDS = CAPTIONED + "Question: {question}"
WITH_OPTIONS = f"{IN_WORDS}\nChoices:\n{{options}}\n{ANSWER_FORMAT}"


@dataclass(frozen=True)
class Prompt:
    """One question. A model is shown `system` as a system message, then `prefix`, the media and `text`."""

    prefix: str
    text: str
    caption: str | None
    options: tuple[str, ...]  # in the order of the letters A, B, ...; none for an answer in words
    system: str = ""


@dataclass(frozen=True)
class Wording:
    """Where a prompt puts its caption, and what it adds."""

    instruction: str = ""  # on a line before the question
    prefix: str = ""  # before the media
    caption_first: bool = False


@dataclass(frozen=True)
class Template:
    """The layout of a prompt: the user's own `text` with placeholders, or else the built-in one."""

    text: str | None = None
    system: str = ""
    brief: bool = False  # whether the built-in one asks for few words


PLAIN_WORDING, BUILT_IN = Wording(), Template()


def write_prompt(
    caption: str | None,
    question: str,
    options: tuple[str, ...],
    wording: Wording = PLAIN_WORDING,
    template: Template = BUILT_IN,
) -> Prompt:
    """Write a question as a prompt. Without options, it asks for an answer in words."""
    values = {"caption": caption or "", "question": question}
    if (layout := template.text) is None:
        layout = WITH_OPTIONS if options else f"{IN_WORDS}\n{BE_BRIEF}" if template.brief else IN_WORDS
        layout = layout if caption else layout.removeprefix(CAPTIONED)
        # Indented, a text's further lines cannot pass for the question or for an option.
        values = {name: text.replace("\n", "\n  ") for name, text in values.items()}
    values["options"] = "\n".join(f"{letter}. {option}" for letter, option in zip(LETTERS, options, strict=False))
    values |= {"instruction": wording.instruction, "prefix": wording.prefix}
    prefix, text = (fill(part, **values) for part in _around_media(layout, wording))
    return Prompt(prefix, text, caption, options, template.system)


def placeholders(text: str) -> list[str]:
    return [double or single for double, single in PLACEHOLDER.findall(text)]


def check_template(text: str, has_options: bool, without_options: str) -> None:
    """Refuse a user's template that would not ask what it should. `without_options` names what asks in words."""
    names = placeholders(text)
    if unknown := next((name for name in names if name not in PLACEHOLDERS), None):
        known = ", ".join(f"{{{name}}}" for name in PLACEHOLDERS)
        raise InputError(f"The prompt has {{{unknown:.40}}}, which nothing fills. Use {known}, or remove its braces.")
    if "caption" not in names:
        raise InputError("The prompt has no {caption}. Put it where your product gives the model its text.")
    if "question" not in names:
        raise InputError("The prompt has no {question}. Put it in the place of your question, and give that apart.")
    if names.count("media") > 1:
        raise InputError("The prompt has {media} more than once. Keep one: it stands for all of an item's pictures.")
    if has_options and "options" not in names:
        raise InputError(f"The prompt has no {{options}}. Add it, or ask in words with {without_options}.")
    if "options" in names and not has_options:
        raise InputError(f"The prompt has {{options}}, but there are none with {without_options}. Take it out.")


def rotations(options: tuple[str, ...], orders: int | None) -> list[tuple[str, ...]]:
    """Evenly spaced rotations of the options; by default, all of them."""
    count = min(orders or len(options), len(options))
    shifts = (index * len(options) // count for index in range(count))
    return [options[shift:] + options[:shift] for shift in shifts]


@lru_cache(maxsize=256)
def _around_media(layout: str, wording: Wording) -> tuple[str, str]:
    """Apply the wording to a layout, and split that where the media goes."""
    layout = PLACEHOLDER.sub(lambda found: f"{{{found[1] or found[2]}}}", layout)
    lines = layout.split("\n")
    if wording.caption_first and "{caption}" in layout:
        lines = [line.replace("{media}", "") for line in lines if line.strip() != "{media}"]
        lines.insert(_line_of("{caption}", lines) + 1, "{media}")
    elif "{media}" not in layout:
        lines.insert(0, "{media}")
    if wording.instruction:
        lines.insert(_line_of("{question}", lines), "{instruction}")
    if wording.prefix:
        lines.insert(0, "{prefix}")
    before, _, after = "\n".join(lines).partition("{media}")
    return before.strip(), after.strip()


def _line_of(placeholder: str, lines: list[str]) -> int:
    return next(index for index, line in enumerate(lines) if placeholder in line)


def fill(wording: str, **values: str) -> str:
    """Fill the placeholders in one pass, so that braces in the values stay text."""
    return PLACEHOLDER.sub(lambda found: values[found[1] or found[2]], wording)
