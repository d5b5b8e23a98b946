"""The options of `modbias serve`."""

from typing import Any

from pydantic import field_validator

from modbias.evaluation.config import PromptOptions, one_mitigation
from modbias.mitigations.variants import ATTENTION_BIAS, EVERY_FIX, PLAIN, MitigationConfig
from modbias.models.config import InferenceConfig, ModelOptions
from modbias.models.prompts import check_template, placeholders
from modbias.utils.config import CommandOptions, option
from modbias.utils.errors import InputError

KEY_VARIABLE = "MODBIAS_API_KEY"


class ServeOptions(ModelOptions, PromptOptions, MitigationConfig, InferenceConfig, CommandOptions):
    mitigate: str = option(f"One of {', '.join(EVERY_FIX)}, or 'NAME=your sentence'.", "NAME", default=PLAIN)
    host: str = option(f"Where to listen. Beyond loopback, set {KEY_VARIABLE}.", "ADDRESS", default="127.0.0.1")
    port: int = option("The port, or 0 for any free one.", "N", default=8100, ge=0, le=65_535)
    explain: bool = option("Also ask the pictures and the text alone, to report a conflict.", default=True)
    concurrency: int = option("Requests to the endpoint at once.", "N", default=128, ge=1, le=256)
    max_tokens: int | None = option(
        "The longest reply, and that of a request that names no limit.",
        "N",
        default=None,
        shown="as in an audit",
        ge=1,
        le=10_000_000,
    )

    @field_validator("mitigate", mode="before")
    @classmethod
    def _one_variant(cls, given: Any) -> str:
        return one_mitigation(given, "serve")

    def __post_init__(self) -> None:
        if self.mitigate == ATTENTION_BIAS and self.endpoint:
            raise InputError(f"--mitigate {ATTENTION_BIAS} cannot steer a server's attention. Use verify instead.")
        if self.layout == "video":
            raise InputError("The OpenAI format has no video input. Leave --layout out, and send frames as pictures.")
        if self.template is not None:
            check_template(self.template, "options" in placeholders(self.template), "")
