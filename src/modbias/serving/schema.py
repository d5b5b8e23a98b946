"""The body of a request. A field that the server could not honour is refused."""

from codecs import BOM_UTF8
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from modbias.data.config import MAX_OPTIONS
from modbias.models.prompts import PLAIN_WORDING, Wording
from modbias.serving import limits
from modbias.serving.errors import Refusal

GREEDY = "Decoding is greedy, as in the audit that measured the fix"
NO_TOOLS = "The server calls no tools"
# The values of these fields that ask for nothing, and why no other is taken.
NEUTRAL: dict[str, tuple[tuple[object, ...], str]] = {
    "temperature": ((0,), GREEDY),
    "frequency_penalty": ((0,), GREEDY),
    "presence_penalty": ((0,), GREEDY),
    "logit_bias": (({},), GREEDY),
    "n": ((1,), GREEDY),
    "tools": (([],), NO_TOOLS),
    "tool_choice": (("none", "auto"), NO_TOOLS),
    "response_format": (({"type": "text"},), "Replies are plain text"),
    "modalities": ((["text"],), "Replies are plain text"),
    "store": ((False,), "Nothing is stored"),
}
# These cannot change a greedy reply.
WITHOUT_EFFECT = {"top_p", "seed", "user", "metadata", "safety_identifier", "prompt_cache_key", "parallel_tool_calls"}

Count = Annotated[int, Field(ge=1, le=10_000_000)]
Side = Annotated[int, Field(ge=1, le=limits.SIDE)]
Words = Annotated[str, Field(min_length=1)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class TextPart(Strict):
    type: Literal["text"]
    text: str
    untrusted: bool = False


class ImageUrl(Strict):
    url: str
    detail: Literal["auto"] | None = None


class ImagePart(Strict):
    type: Literal["image_url"]
    image_url: ImageUrl


Part = Annotated[TextPart | ImagePart, Field(discriminator="type")]


class Message(Strict):
    role: Literal["system", "developer", "user"]
    content: Annotated[list[Part], Field(max_length=limits.PARTS)]

    @field_validator("role", mode="before")
    @classmethod
    def _one_turn(cls, role: object) -> object:
        if role in ("assistant", "tool", "function"):
            raise ValueError("The server answers one turn. Put what it needs of earlier turns in the user's message")
        return role

    @field_validator("content", mode="before")
    @classmethod
    def _as_parts(cls, content: object) -> object:
        return [{"type": "text", "text": content}] if isinstance(content, str) else content


class StreamOptions(Strict):
    include_usage: bool | None = None


class Extension(Strict):
    """The request's field `modbias`. From `orders` on, the fields let an audit ask exactly what it would locally."""

    options: Annotated[tuple[Words, ...], Field(max_length=MAX_OPTIONS)] | None = None
    explain: bool | None = None
    orders: Count | None = None
    template: str | None = None
    brief: bool = False
    wording: Wording = PLAIN_WORDING
    is_video: bool = False
    is_grey: bool = False
    grey: tuple[Annotated[int, Field(ge=1, le=limits.PICTURES)], Side, Side] | None = None
    check_pictures: bool = False


class ChatRequest(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True)  # `parse` judges the rest

    messages: Annotated[list[Message], Field(min_length=1, max_length=limits.PARTS)]
    model: str | None = None
    max_tokens: Count | None = None
    max_completion_tokens: Count | None = None
    stop: Annotated[list[Words], Field(max_length=4)] | None = None
    logprobs: bool | None = None
    top_logprobs: Annotated[int, Field(ge=0, le=MAX_OPTIONS)] | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    modbias: Extension = Extension()

    @field_validator("stop", mode="before")
    @classmethod
    def _as_list(cls, stop: object) -> object:
        return [stop] if isinstance(stop, str) else stop


def parse(body: bytes | bytearray) -> ChatRequest:
    limits.require_at_most(limits.JSON_VALUES, sum(map(body.count, b",[{")), "commas and brackets")
    try:
        request = ChatRequest.model_validate_json(body.removeprefix(BOM_UTF8))  # as Windows tools save a file
    except ValidationError as error:
        raise _explained(error.errors(include_url=False, include_input=False)[0]) from None
    for name, value in (request.model_extra or {}).items():
        neutral, reason = NEUTRAL.get(name, ((), "The server does not support it"))
        if value is not None and value not in neutral and name not in WITHOUT_EFFECT:
            raise Refusal(f"{reason}. Leave {name!r:.60} out.", name[:60], code="unsupported_parameter")
    if request.top_logprobs and not request.logprobs:
        raise Refusal("top_logprobs needs logprobs to be true.", "top_logprobs")
    limits.require_at_most(limits.PARTS, sum(len(message.content) for message in request.messages), "parts")
    return request


def _explained(problem: Any) -> Refusal:
    place = list(problem["loc"])
    if place[2:3] == ["content"]:
        del place[4:5]  # the part's type
    param = "".join(f"[{step}]" if isinstance(step, int) else f".{step:.60}" for step in place).lstrip(".")
    if problem["type"] == "extra_forbidden":
        return Refusal(f"The server does not support {param}. Leave it out.", param, code="unsupported_parameter")
    message = f"{param or 'The body'}: {problem['msg'].removeprefix('Value error, '):.300}."
    return Refusal(message, param or None, 413 if problem["type"] == "too_long" and place[0] == "messages" else 400)
