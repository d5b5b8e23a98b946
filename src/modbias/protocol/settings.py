"""The settings of an audit. They are saved with its results."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from modbias.data.items import Line
from modbias.data.media import MAX_SIDE, Layout, Viewer
from modbias.options import HIDDEN, Dtype, Name, OneOrSeveral, Options, UserPath, as_flags, shareable_address
from modbias.protocol import defaults
from modbias.protocol.variants import MITIGATIONS, PLAIN

SECRET = re.compile(r"key|secret|passw|auth|credential|token(?!s)", re.IGNORECASE)


class Showing(Options, frozen=True):
    """How a model is run, and how it is shown media."""

    frames: int = Field(default=defaults.FRAMES, ge=1, le=64)
    layout: Layout = defaults.LAYOUT
    full_resolution: bool = False
    device: str | None = None
    dtype: Dtype | None = None
    trust_remote_code: bool = False

    @property
    def viewer(self) -> Viewer:
        return Viewer(self.frames, self.layout, None if self.full_resolution else MAX_SIDE)

    @property
    def flags(self) -> list[str]:
        """What another command needs in order to show media in the same way."""
        changed = {name: getattr(self, name) for name in ("frames", "layout", "full_resolution", "trust_remote_code")}
        return as_flags({name: value for name, value in changed.items() if value != Showing.model_fields[name].default})


class Questioning(Showing, frozen=True):
    """And how data is read and turned into questions."""

    limit: int | None = Field(default=None, ge=2)
    seed: int = defaults.SEED
    choices: int = Field(default=defaults.CHOICES, ge=2, le=26)
    question: Line = defaults.QUESTION
    column: Mapping[str, str] = {}
    media_dir: UserPath | None = None
    task: Literal["disciplines", "questions"] | None = None
    encoder: Name = defaults.ENCODER


class Settings(Questioning, frozen=True):
    probes: Annotated[tuple[str, ...], OneOrSeveral] = ()
    orders: int | None = Field(default=None, ge=1)
    mitigate: Annotated[tuple[str, ...], OneOrSeveral] = ()
    contrast_weight: float = Field(default=defaults.CONTRAST_WEIGHT, ge=0, le=1)
    keep_features: bool = False
    endpoint: str | None = None
    api_key_env: str | None = None
    concurrency: int = Field(default=defaults.CONCURRENCY, ge=1, le=256)
    timeout: float = Field(default=defaults.TIMEOUT, gt=0, le=86_400)
    max_tokens: int | None = Field(default=None, ge=1, le=10_000_000)
    extra_body: dict[str, JsonValue] | None = None
    reuse: bool = False
    max_text_lean: float | None = Field(default=None, ge=-100, le=100)

    @property
    def variants(self) -> tuple[str, ...]:
        return (PLAIN, *self.mitigate)

    def without_secrets(self) -> Self:
        """For a folder that may be shared."""
        address = self.endpoint and shareable_address(self.endpoint)
        return self.model_copy(update={"endpoint": address, "extra_body": _without_secrets(self.extra_body)})

    @field_validator("extra_body", mode="before")
    @classmethod
    def _parsed_body(cls, body: Any) -> Any:
        """No message quotes it, since it can hold a key."""
        try:
            fields = json.loads(body) if isinstance(body, str) else body
            json.dumps(fields, allow_nan=False)
        except (ValueError, TypeError, RecursionError):
            fields = False
        if not isinstance(fields, dict | None):
            raise ValueError("""--extra-body is not a JSON object. Write it like '{"reasoning_effort": "low"}'.""")
        return fields

    @field_validator("mitigate")
    @classmethod
    def _known_variants(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return _chosen("--mitigate", [name for name in names if name != PLAIN], MITIGATIONS)

    @field_validator("probes")
    @classmethod
    def _known_probes(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return _chosen("--probes", names, defaults.PROBES)

    @model_validator(mode="after")
    def _orders_fit(self) -> Self:
        if self.orders and self.orders > self.choices:
            raise ValueError(
                f"--orders cannot be {self.orders}: {self.choices} options have only {self.choices} rotations. "
                "Lower it, or raise --choices."
            )
        return self


def _without_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            name: HIDDEN if isinstance(each, str) and SECRET.search(name) else _without_secrets(each)
            for name, each in value.items()
        }
    return list(map(_without_secrets, value)) if isinstance(value, list) else value


def _chosen(option: str, names: Sequence[str], known: Sequence[str]) -> tuple[str, ...]:
    for name in names:
        if name not in (*known, "all"):
            raise ValueError(f"{option} cannot be {name!r}. Choose from {', '.join(known)}, or all.")
    return tuple(name for name in known if name in names or "all" in names)
