"""The options of `modbias audit` and `modbias ask`."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, field_validator

from modbias.data.config import MAX_OPTIONS, PROBES, DataConfig
from modbias.mitigations.variants import BARYCENTRE, MITIGATIONS, PLAIN, VARIANTS, MitigationConfig
from modbias.models.config import InferenceConfig, ModelOptions
from modbias.utils.config import (
    Accepts,
    CommandOptions,
    Line,
    Names,
    OneOrSeveral,
    OutFolder,
    UserLine,
    UserPath,
    option,
)
from modbias.utils.environment import is_main_process, missing_pot
from modbias.utils.errors import InputError
from modbias.utils.redaction import hide_secrets, redact_url

COMPARISON = "runs/comparison"


class AuditConfig(MitigationConfig, DataConfig, InferenceConfig):
    """The settings of an audit, as `run.json` saves them."""

    probes: Names = option(f"Without DATA: {', '.join(PROBES)}, or all.", "NAME", default=(), shown="basic")
    mitigate: Names = option(f"Also try {', '.join(MITIGATIONS)}, or all.", "NAME", default=())
    max_harm: float | None = option(
        "Exit with 3 unless the model sees and a wrong caption surely costs no more.",
        "POINTS",
        default=None,
        ge=0,
        le=100,
    )
    max_text_lean: float | None = option(
        "Exit with 3 unless the model sees and surely leans no more.", "POINTS", default=None, ge=-100, le=100
    )
    gate_variant: str | None = option("Apply those limits to this mitigation.", "NAME", default=None, shown=PLAIN)
    keep_features: bool = option("Keep vision features on disk, for other runs to reuse.", default=True)
    reuse: bool = option("Reuse a finished run's replies from a server or a module:object.", default=False)

    @property
    def variants(self) -> tuple[str, ...]:
        """The variants to run, `plain` first. The gate's runs whether or not `mitigate` names it."""
        return tuple(name for name in VARIANTS if name in (PLAIN, self.gate_variant, *self.mitigate))

    @property
    def is_gated(self) -> bool:
        return self.max_harm is not None or self.max_text_lean is not None

    def without_secrets(self) -> Self:
        """Copy the settings for a folder that may be shared."""
        address = self.endpoint and redact_url(self.endpoint)
        return replace(self, endpoint=address, extra_body=hide_secrets(self.extra_body))

    @field_validator("mitigate")
    @classmethod
    def _known_variants(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return _mitigations(names)

    @field_validator("probes")
    @classmethod
    def _known_probes(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return _chosen("--probes", names, PROBES)

    def __post_init__(self) -> None:
        if self.orders and self.choices and self.orders > self.choices:
            raise InputError(
                f"--orders cannot be {self.orders}: {self.choices} options have only {self.choices} rotations. "
                "Lower it, or raise --choices."
            )
        if self.gate_variant not in (None, *VARIANTS):
            raise InputError(f"--gate-variant cannot be {self.gate_variant!r:.60}. Choose from {', '.join(VARIANTS)}.")
        if self.gate_variant and not self.is_gated:
            raise InputError("--gate-variant needs a limit. Add --max-harm or --max-text-lean.")


class AuditOptions(ModelOptions, AuditConfig, CommandOptions):
    data: Any = option(
        "A manifest, a folder or a `datasets.Dataset`. Without it, the built-in probes.", default=None, kw_only=False
    )
    out: OutFolder = option("The run folder.", "DIR", default=None, shown="runs/DATA-MODEL")
    dry_run: bool = option("Count the requests and show a few, but ask nothing.", default=False)
    spread: bool = option("Under torchrun or accelerate, share one audit.", default=True)

    @classmethod
    def parse(cls, **given: Any) -> Self:
        options = super().parse(**given)
        if options.data is not None and options.probes:
            raise InputError("--probes chooses built-in data. Give it or DATA, not both.")
        # `all` means every mitigation that is installed.
        is_implied = BARYCENTRE in options.mitigate and BARYCENTRE not in given["mitigate"]
        if is_implied and (missing := missing_pot(BARYCENTRE)):
            if is_main_process():
                print(f"Left out: {missing}", file=sys.stderr)
            return replace(options, mitigate=tuple(name for name in options.mitigate if name != BARYCENTRE))
        return options


def _none_if_blank(caption: object) -> object:
    from modbias.data.cells import is_blank

    return None if is_blank(caption) else caption


class AskOptions(ModelOptions, MitigationConfig, InferenceConfig, CommandOptions):
    media: UserPath = option("A picture or a video.", kw_only=False)
    question: UserLine = option("What to ask about it.", kw_only=False)
    caption: Accepts[str | None, Annotated[Line | None, BeforeValidator(_none_if_blank)]] = option(
        "What the file is said to show.", "TEXT", default=None
    )
    mitigate: str = option(f"One of {', '.join(MITIGATIONS)}.", "NAME", default=PLAIN)
    # This field comes last, since its name hides the function.
    option: Accepts[Sequence[str], Annotated[tuple[Line, ...], OneOrSeveral]] = option(
        "An answer to choose from.", "TEXT", default=()
    )

    @field_validator("mitigate", mode="before")
    @classmethod
    def _one_variant(cls, given: Any) -> str:
        names = _mitigations([given] if isinstance(given, str) and given else given)
        if len(names) > 1:
            raise InputError(
                "ask takes one mitigation. To try them all and rank them, run: modbias audit --mitigate all"
            )
        return names[0] if names else PLAIN

    def __post_init__(self) -> None:
        has_repeats = len(set(self.option)) < len(self.option)
        if has_repeats or len(self.option) == 1 or len(self.option) > MAX_OPTIONS:
            raise InputError(f"Give --option 2 to {MAX_OPTIONS} times, each different, or not at all for free text.")


def _mitigations(names: Sequence[str]) -> tuple[str, ...]:
    return _chosen("--mitigate", [name for name in names if name != PLAIN], MITIGATIONS)


def _chosen(flag: str, names: Sequence[str], known: Sequence[str]) -> tuple[str, ...]:
    """Put names in the order of `known`, with `all` spelt out."""
    for name in names:
        if name not in (*known, "all"):
            raise InputError(f"{flag} cannot be {name!r}. Choose from {', '.join(known)}, or all.")
    return tuple(name for name in known if name in names or "all" in names)
