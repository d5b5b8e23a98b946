"""Options that say how a model is run."""

import json
from typing import Any

from pydantic import Field, JsonValue, field_validator

from modbias.data.config import MediaConfig
from modbias.utils import defaults
from modbias.utils.config import Dtype, as_flags


class ModelConfig(MediaConfig, frozen=True):
    """How a local model is run."""

    device: str | None = None
    dtype: Dtype | None = None
    trust_remote_code: bool = False

    @property
    def flags(self) -> list[str]:
        """What another command needs in order to show media in the same way."""
        return as_flags(self.changed("frames", "layout", "full_resolution", "trust_remote_code"))


class InferenceConfig(ModelConfig, frozen=True):
    """How a model is asked, whether it is local or behind a server."""

    keep_features: bool = False
    endpoint: str | None = None
    api_key_env: str | None = None
    concurrency: int = Field(default=defaults.CONCURRENCY, ge=1, le=256)
    timeout: float = Field(default=defaults.TIMEOUT, gt=0, le=86_400)
    max_tokens: int | None = Field(default=None, ge=1, le=10_000_000)
    extra_body: dict[str, JsonValue] | None = None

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
