"""Options that say which model is run, and how."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, JsonValue

from modbias.data.config import MediaConfig
from modbias.utils.config import Accepts, Config, ModelName, as_flags, option

Dtype = Literal["float32", "bfloat16", "float16"]

MODEL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
SIGLIP = "google/siglip-base-patch16-224"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def _parse_body(body: Any) -> Any:
    """Read --extra-body. No message quotes it, since it can hold a key."""
    with suppress(ValueError, TypeError, RecursionError):
        fields = json.loads(body) if isinstance(body, str) else body
        json.dumps(fields, allow_nan=False)
        if isinstance(fields, dict | None):
            return fields
    raise ValueError("""--extra-body is not a JSON object. Write it like '{"reasoning_effort": "low"}'.""")


Body = Accepts[str | Mapping[str, Any] | None, Annotated[dict[str, JsonValue] | None, BeforeValidator(_parse_body)]]


class DeviceConfig(Config):
    device: str | None = option("cpu, cuda, cuda:1 or mps.", "NAME", default=None, shown="the best one present")


class ModelConfig(MediaConfig, DeviceConfig):
    """How a local model is run."""

    dtype: Dtype | None = option("float32, bfloat16 or float16.", "NAME", default=None, shown="suits the device")
    trust_remote_code: bool = option("Run the code that comes with the model.", default=False)

    @property
    def flags(self) -> list[str]:
        """The flags that another command needs in order to show media in the same way."""
        return as_flags(self.changed(*MediaConfig.names(), "trust_remote_code"))


class InferenceConfig(ModelConfig):
    """How a model is asked, whether it is local or behind a server."""

    endpoint: str | None = option("An OpenAI-compatible server, such as http://localhost:8000/v1.", "URL", default=None)
    api_key_env: str | None = option("The environment variable that holds the endpoint's key.", "NAME", default=None)
    concurrency: int = option("Requests to the endpoint at once.", "N", default=4, ge=1, le=256)
    # A thinking model can take minutes.
    timeout: float = option("How long to wait for each.", "SECONDS", default=600.0, gt=0, le=86_400)
    max_tokens: int | None = option(
        "The longest reply, with its reasoning.",
        "N",
        default=None,
        shown="enough for a thinking model",
        ge=1,
        le=10_000_000,
    )
    extra_body: Body = option("Fields to add to every request, such as a reasoning effort.", "JSON", default=None)


class ModelOptions(Config):
    """Which model is asked. From Python it may also be a loaded transformers model, or any `Scorer`."""

    model: Any = option(
        "A Hub name, a folder, a server's model, or module:object.", "NAME_OR_DIR", default=None, shown=MODEL
    )
    processor: Any = option("The processor of a loaded transformers model.", default=None, python_only=True)


class EncoderConfig(Config):
    encoder: ModelName = option(
        "A sentence encoder or SigLIP, for the barycentre and for nearest captions.", "NAME_OR_DIR", default=ENCODER
    )
