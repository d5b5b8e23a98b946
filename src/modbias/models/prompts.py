"""The words of a question."""

from dataclasses import dataclass
from string import ascii_uppercase as LETTERS

DESCRIBE = "Describe this in one sentence."
ANSWER_FORMAT = "Answer with the letter."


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

    instruction: str = ""  # between the caption and the question
    prefix: str = ""  # before the media
    caption_first: bool = False


PLAIN_WORDING = Wording()


def write_prompt(
    caption: str | None, question: str, options: tuple[str, ...], wording: Wording = PLAIN_WORDING
) -> Prompt:
    """Write a question as a prompt. Without options, it asks for an answer in words."""
    captioned = f"Caption: {caption}" if caption else ""
    choices = ["Choices:", *(f"{x}. {option}" for x, option in zip(LETTERS, options, strict=False)), ANSWER_FORMAT]
    prefix, after_media = (captioned, "") if wording.caption_first else (wording.prefix, captioned)
    lines = [after_media, wording.instruction, f"Question: {question}", *(choices if options else ())]
    return Prompt(prefix, "\n".join(filter(None, lines)), caption, options)


def rotations(options: tuple[str, ...], orders: int | None) -> list[tuple[str, ...]]:
    """Evenly spaced rotations of the options; by default, all of them."""
    count = min(orders or len(options), len(options))
    shifts = (index * len(options) // count for index in range(count))
    return [options[shift:] + options[:shift] for shift in shifts]
