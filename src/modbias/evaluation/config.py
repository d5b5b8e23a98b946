"""The settings of an audit. They are saved with its results."""

from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from modbias.data.config import DataConfig
from modbias.mitigations.variants import MITIGATIONS, PLAIN, VARIANTS
from modbias.models.config import InferenceConfig
from modbias.utils import defaults
from modbias.utils.config import OneOrSeveral
from modbias.utils.redaction import hide_secrets, shareable_address


class AuditConfig(DataConfig, InferenceConfig, frozen=True):
    probes: Annotated[tuple[str, ...], OneOrSeveral] = ()
    orders: int | None = Field(default=None, ge=1)
    mitigate: Annotated[tuple[str, ...], OneOrSeveral] = ()
    contrast_weight: float = Field(default=defaults.CONTRAST_WEIGHT, ge=0, le=1)
    reuse: bool = False
    max_text_lean: float | None = Field(default=None, ge=-100, le=100)
    max_harm: float | None = Field(default=None, ge=0, le=100)
    gate_variant: str | None = None

    @property
    def variants(self) -> tuple[str, ...]:
        """`plain` comes first. The gate's variant runs whether or not `mitigate` names it."""
        return tuple(name for name in VARIANTS if name in (PLAIN, self.gate_variant, *self.mitigate))

    @property
    def is_gated(self) -> bool:
        return self.max_harm is not None or self.max_text_lean is not None

    def without_secrets(self) -> Self:
        """For a folder that may be shared."""
        address = self.endpoint and shareable_address(self.endpoint)
        return self.model_copy(update={"endpoint": address, "extra_body": hide_secrets(self.extra_body)})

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
        if self.orders and self.choices and self.orders > self.choices:
            raise ValueError(
                f"--orders cannot be {self.orders}: {self.choices} options have only {self.choices} rotations. "
                "Lower it, or raise --choices."
            )
        return self

    @model_validator(mode="after")
    def _gate_is_whole(self) -> Self:
        if self.gate_variant not in (None, *VARIANTS):
            raise ValueError(f"--gate-variant cannot be {self.gate_variant!r:.60}. Choose from {', '.join(VARIANTS)}.")
        if self.gate_variant and not self.is_gated:
            raise ValueError("--gate-variant needs a limit. Add --max-harm or --max-text-lean.")
        return self


def _chosen(option: str, names: Sequence[str], known: Sequence[str]) -> tuple[str, ...]:
    for name in names:
        if name not in (*known, "all"):
            raise ValueError(f"{option} cannot be {name!r}. Choose from {', '.join(known)}, or all.")
    return tuple(name for name in known if name in names or "all" in names)
