"""Reading a question, its options and its caption from a request's messages."""

import re
from collections.abc import Sequence
from dataclasses import replace
from string import ascii_uppercase as LETTERS
from typing import NamedTuple

from modbias.models.prompts import BE_BRIEF, Template, check_template, placeholders
from modbias.serving import limits
from modbias.serving.errors import Refusal
from modbias.serving.schema import ChatRequest, ImagePart, Part, TextPart
from modbias.utils.config import one_line
from modbias.utils.errors import InputError

CAPTION, QUESTION, CHOICES = "Caption: ", "Question: ", ("Choices:", "Options:")
OPTION = re.compile(r"\(?([A-Z])[.):] +(\S.*)")
ASKS_FOR_A_LETTER = re.compile(
    r"(Answer|Reply|Respond) with (only |just )?(the|a|one)( single| correct)?( option(['’]s)?)? letter"
    r"( of the( correct)? (option|answer))?( from the given choices)?( only| directly)?\.?",
    re.IGNORECASE,
)


class Asked(NamedTuple):
    urls: list[str]
    caption: str | None
    question: str
    options: tuple[str, ...]
    template: Template


def read_messages(request: ChatRequest, served: Template) -> Asked:
    """Take a request apart. `served` holds the prompt and the system message that the server was given."""
    system = [part for message in request.messages if message.role != "user" for part in message.content]
    parts = [part for message in request.messages if message.role == "user" for part in message.content]
    _check_texts(request, system, parts)
    caption, question, own = _text(parts, untrusted=True), _text(parts, untrusted=False), request.modbias
    options, brief = own.options, own.brief
    if options is None:
        caption, question = _without_labels(caption, question)
        question, options = split_options(question)
        question, brief = question.removesuffix(f"\n{BE_BRIEF}"), brief or question.endswith(f"\n{BE_BRIEF}")
    if not question.strip():
        raise Refusal("The request asks nothing. Add a text part that is not marked untrusted.", "messages")
    options = tuple(one_line(option) if "\n" in option else option for option in options)
    if len(set(options)) < len(options) or len(options) == 1:
        raise Refusal("Give two options or more, each different.", "messages")
    template = replace(served, system=_text(system, untrusted=False) or served.system, brief=brief)
    template = replace(template, text=_layout(own.template, served.text, bool(options)))
    urls = [part.image_url.url for part in parts if isinstance(part, ImagePart)]
    return Asked(urls, caption or None, question, options, template)


def split_options(text: str) -> tuple[str, tuple[str, ...]]:
    """Take lettered options off a text's end, if its last line asks for a letter. Any other text is left whole."""
    *lines, last = text.rstrip().split("\n")
    if not ASKS_FOR_A_LETTER.fullmatch(last.strip()):
        return text, ()
    lines, found = "\n".join(lines).rstrip().split("\n"), list[re.Match[str]]()
    while lines and (option := OPTION.fullmatch(lines[-1].strip())) and not (found and found[0][1] == "A"):
        found.insert(0, option)
        lines.pop()
    if len(found) < 2 or "".join(option[1] for option in found) != LETTERS[: len(found)]:
        return text, ()
    if lines and lines[-1].strip() in CHOICES:
        lines.pop()
    return "\n".join(lines).rstrip(), tuple(option[2] for option in found)


def _check_texts(request: ChatRequest, system: list[Part], parts: list[Part]) -> None:
    if not all(isinstance(part, TextPart) and not part.untrusted for part in system):
        raise Refusal("A system message takes only trusted text. Move the rest to the user's message.", "messages")
    own = request.modbias
    texts = [part.text for part in system + parts if isinstance(part, TextPart)]
    texts += [*(own.options or ()), own.template or "", own.wording.instruction, own.wording.prefix]
    limits.require_at_most(limits.CHARACTERS, sum(map(len, texts)), "characters of text")


def _text(parts: Sequence[Part], untrusted: bool) -> str:
    texts = (part.text for part in parts if isinstance(part, TextPart) and part.untrusted == untrusted)
    return "\n".join(text for text in texts if text.strip())


def _without_labels(caption: str, text: str) -> tuple[str, str]:
    """Undo the built-in prompt, where a client has written it out. Its caption counts as untrusted."""
    if not caption and text.startswith(CAPTION) and f"\n{QUESTION}" in text:
        # At the last label, so that a caption cannot pass part of itself off as the question.
        caption, label, text = text.rpartition(f"\n{QUESTION}")
        caption, text = caption.replace("\n  ", "\n"), label.lstrip() + text
    question = text.removeprefix(QUESTION).replace("\n  ", "\n") if text.startswith(QUESTION) else text
    return caption.removeprefix(CAPTION), question


def _layout(own: str | None, served: str | None, has_options: bool) -> str | None:
    """Choose the request's template, or else the server's if it is one for this kind of question."""
    if own is None:
        return served if served and ("options" in placeholders(served)) == has_options else None
    limits.require_at_most(limits.PLACEHOLDERS, len(placeholders(own)), "placeholders in its template")
    try:
        check_template(own, has_options, "no options")
    except InputError as error:
        raise Refusal(str(error), "modbias.template") from None
    return own
