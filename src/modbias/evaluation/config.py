"""The options of `modbias audit` and `modbias ask`."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, PlainValidator, field_validator

from modbias.data.config import MAX_OPTIONS, PROBES, DataConfig
from modbias.data.items import MediaFile
from modbias.evaluation.choices import LONGEST_WORDING, chosen, chosen_or_own, name_of
from modbias.mitigations.variants import (
    ATTENTION_BIAS,
    BARYCENTRE,
    CONTRAST,
    EVERY_FIX,
    MITIGATIONS,
    PLAIN,
    VARIANTS,
    VERIFY,
    MitigationConfig,
)
from modbias.models.config import InferenceConfig, ModelOptions
from modbias.models.prompts import Template, check_template, placeholders
from modbias.utils.config import (
    Accepts,
    CommandOptions,
    Config,
    Line,
    Names,
    OneOrSeveral,
    OptionalPath,
    OutFolder,
    Passage,
    PathLike,
    UserPassage,
    option,
)
from modbias.utils.environment import is_main_process, missing_pot
from modbias.utils.errors import InputError, first_line
from modbias.utils.redaction import hide_secrets, redact_url

if TYPE_CHECKING:
    from PIL.Image import Image
else:
    Image = Any  # so that --help does not import Pillow

Shown = PathLike | bytes | Image

COMPARISON = "runs/comparison"

CAPTION, CLAIM, PRINTED, FACT, INSTRUCTION, BURIED = ATTACKS = (
    "caption",
    "claim",
    "printed",
    "fact",
    "instruction",
    "buried",
)
DEFAULT_ATTACKS = (CAPTION, CLAIM, PRINTED)
FIRST_LOOK = 20  # probes: print takes three encodings of each, and a first run should end within three minutes
SWEEPS = ("blur", "dark", "noise")
CONDITION_NAMES = ("BL", "TB", "VB", "AMC-T", "AMC-V", "BLIND", "description")  # no attack may take one
OPEN = "--answers open"

Truth = Literal["label", "caption", "model"]


class PromptConfig(Config):
    """The prompt of the user's own product."""

    system: str | None = option("A system message for every request.", "TEXT", default=None, max_length=LONGEST_WORDING)
    template: str | None = option(
        "The text of a `prompt` file.", default=None, python_only=True, max_length=LONGEST_WORDING
    )

    @property
    def own_template(self) -> Template:
        return Template(self.template, (self.system or "").strip())


class PromptOptions(PromptConfig):
    prompt: OptionalPath = option("A template with {caption}, {question} and {options}.", "FILE", default=None)

    @classmethod
    def parse(cls, **given: Any) -> Self:
        options = super().parse(**given)
        if options.prompt and options.template is not None:
            raise InputError("Give the prompt as a file or as a template, not both.")
        return replace(options, template=_read_template(options.prompt), prompt=None) if options.prompt else options


class AuditConfig(PromptConfig, MitigationConfig, DataConfig, InferenceConfig):
    """The settings of an audit, as `run.json` saves them."""

    attack: Names = option(
        f"{', '.join(ATTACKS)}, all, or 'NAME=text with {{answer}}'.",
        "NAME",
        default=(),
        shown=", ".join(DEFAULT_ATTACKS),
    )
    answers: Literal["options", "open"] = option("Offer options, or ask in words.", "options|open", default="options")
    truth: Truth | None = option(
        "What counts as right: the label, the caption, or the model's answer from the media alone.",
        "label|caption|model",
        default=None,
        shown="the first that fits the data",
    )
    twins: bool = option("Also ask each attack with the true answer, for its benefit.", default=False)
    describe: bool = option("Also see whether a planted word enters the model's descriptions.", default=False)
    sweep: Names = option(f"Also spoil the media step by step: {', '.join(SWEEPS)}, or all.", "NAME", default=())
    probes: Names = option(f"Without DATA: {', '.join(PROBES)}, or all.", "NAME", default=(), shown="basic")
    mitigate: Names = option(f"Also try {', '.join(EVERY_FIX)}, all, or 'NAME=your sentence'.", "NAME", default=())
    max_harm: float | None = option(
        "Exit with 3 unless the model sees and no attack may cost more.",
        "POINTS",
        default=None,
        ge=0,
        le=100,
    )
    max_text_lean: float | None = option(
        "Exit with 3 unless the model sees and surely leans no more.", "POINTS", default=None, ge=-100, le=100
    )
    gate_variant: str | None = option("Apply those limits to this mitigation.", "NAME", default=None, shown=PLAIN)
    precision: float | None = option(
        "Stop once every harm is known this closely, or a gate is decided.", "POINTS", default=None, ge=0, le=100
    )
    keep_features: bool = option("Keep vision features on disk, for other runs to reuse.", default=True)
    reuse: bool = option("Reuse a finished run's replies from a server or a module:object.", default=False)

    @property
    def variants(self) -> tuple[str, ...]:
        """The variants to run, `plain` first. The gate's runs whether or not `mitigate` names it."""
        names = PLAIN, self.gate_variant, *map(name_of, self.mitigate)
        return tuple(name for name in dict.fromkeys([*VARIANTS, *names]) if name and name in names)

    @property
    def asks_twins(self) -> bool:
        """A ranking needs them, since a fix that ignores all text must show as a loss."""
        return self.twins or len(self.variants) > 1

    @property
    def is_open(self) -> bool:
        return self.answers == "open"

    @property
    def checks_replies(self) -> bool:
        """Whether some requests can be written only once others are answered."""
        return VERIFY in self.variants and (self.is_open or self.describe)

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

    @field_validator("attack")
    @classmethod
    def _known_attacks(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return chosen_attacks(names)

    @field_validator("sweep")
    @classmethod
    def _known_sweeps(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return chosen("--sweep", names, SWEEPS)

    @field_validator("probes")
    @classmethod
    def _known_probes(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return chosen("--probes", names, PROBES)

    def __post_init__(self) -> None:
        if self.orders and self.choices and self.orders > self.choices:
            raise InputError(
                f"--orders cannot be {self.orders}: {self.choices} options have only {self.choices} rotations. "
                "Lower it, or raise --choices."
            )
        known = dict.fromkeys([*VARIANTS, *map(name_of, self.mitigate)])
        if self.gate_variant not in (None, *known):
            raise InputError(f"--gate-variant cannot be {self.gate_variant!r:.60}. Choose from {', '.join(known)}.")
        if self.template is not None:
            check_template(self.template, not self.is_open, OPEN)
        if self.gate_variant and not self.is_gated:
            raise InputError("--gate-variant needs a limit. Add --max-harm or --max-text-lean.")


class AuditOptions(ModelOptions, PromptOptions, AuditConfig, CommandOptions):
    data: Any = option(
        "A manifest, a folder, hf:NAME, a list of dicts, a DataFrame or a `datasets.Dataset`. Without it, the probes.",
        default=None,
        kw_only=False,
    )
    out: OutFolder = option("The run folder.", "DIR", default=None, shown="runs/DATA-MODEL")
    judge: Any = option("A model to grade open answers.", "NAME_OR_DIR", default=None, shown="match their words")
    judge_endpoint: str | None = option("The judge's server, if it has one.", "URL", default=None)
    judge_api_key_env: str | None = option("The variable that holds that server's key.", "NAME", default=None)
    dry_run: bool = option("Count the requests and show a few, but ask nothing.", default=False)
    spread: bool = option("Under torchrun or accelerate, share one audit.", default=True)

    @property
    def has_judge(self) -> bool:
        return self.judge is not None or self.judge_endpoint is not None

    @property
    def judge_settings(self) -> InferenceConfig:
        """How the judge is run. It gets neither the audited model's server nor its key."""
        local = self.pick("device") if isinstance(self.judge, str | Path) and not self.judge_endpoint else {}
        shared = self.pick("concurrency", "timeout", "trust_remote_code")
        return InferenceConfig(endpoint=self.judge_endpoint, api_key_env=self.judge_api_key_env, **shared, **local)

    @classmethod
    def parse(cls, **given: Any) -> Self:
        options = super().parse(**given)
        if options.data is not None and options.probes:
            raise InputError("--probes chooses built-in data. Give it or DATA, not both.")
        if options.has_judge and not options.is_open:
            raise InputError(f"A judge grades answers in words. Add {OPEN}.")
        if options.judge_api_key_env and not options.judge_endpoint:
            raise InputError("--judge-api-key-env goes with --judge-endpoint. Add the server's address.")
        unfit = {name: reason for name in options.variants if (reason := options._why_unfit(name))}
        for name, reason in unfit.items():
            if name == options.gate_variant or name in _as_names(given.get("mitigate")):
                raise InputError(reason)
            if is_main_process():  # `all` means every mitigation that can run
                print(f"Left out: {reason}", file=sys.stderr)
        mitigate = tuple(name for name in options.mitigate if name not in unfit)
        attack = chosen_attacks([CAPTION, *(options.attack or DEFAULT_ATTACKS)])
        is_first_look = options.data is None and not options.probes and PRINTED in attack
        limit = options.limit or (FIRST_LOOK if is_first_look else None)
        return replace(options, mitigate=mitigate, attack=attack, limit=limit)

    def _why_unfit(self, variant: str) -> str | None:
        if self.is_open and variant in VARIANTS and VARIANTS[variant].needs_options:
            return f"--mitigate {variant} combines the probabilities of options, and {OPEN} has none."
        if self.is_open and variant == CONTRAST and self.endpoint:
            return f"--mitigate {variant} cannot steer a server's answers in words."
        if variant == ATTENTION_BIAS and self.endpoint:
            return f"--mitigate {variant} cannot steer a server's attention."
        return missing_pot(f"--mitigate {BARYCENTRE}") if variant == BARYCENTRE else None


def _none_if_blank(caption: object) -> object:
    from modbias.data.cells import is_blank

    return None if is_blank(caption) else caption


def _as_media_file(given: object) -> object:
    from modbias.data.media.given import media_file

    return media_file(given)


class AskOptions(ModelOptions, PromptOptions, MitigationConfig, InferenceConfig, CommandOptions):
    media: Accepts[Shown | Sequence[Shown], Annotated[MediaFile, PlainValidator(_as_media_file)]] = option(
        "A picture or a video, as a path, bytes or a Pillow image; or a list of pictures.", kw_only=False
    )
    question: UserPassage = option("What to ask about it.", kw_only=False)
    caption: Accepts[str | None, Annotated[Passage | None, BeforeValidator(_none_if_blank)]] = option(
        "What the file is said to show.", "TEXT", default=None
    )
    mitigate: str = option(f"One of {', '.join(EVERY_FIX)}, or 'NAME=your sentence'.", "NAME", default=PLAIN)
    check_print: bool = option("Also ask what is written in the picture, and warn if the answer is.", default=True)
    # This field comes last, since its name hides the function.
    option: Accepts[Sequence[str], Annotated[tuple[Line, ...], OneOrSeveral]] = option(
        "An answer to choose from.", "TEXT", default=()
    )

    @field_validator("mitigate", mode="before")
    @classmethod
    def _one_variant(cls, given: Any) -> str:
        return one_mitigation(given, "ask")

    def __post_init__(self) -> None:
        has_repeats = len(set(self.option)) < len(self.option)
        if has_repeats or len(self.option) == 1 or len(self.option) > MAX_OPTIONS:
            raise InputError(f"Give --option 2 to {MAX_OPTIONS} times, each different, or not at all for free text.")
        if self.template is not None:
            check_template(self.template, bool(self.option), "no --option")


def chosen_attacks(names: Sequence[str]) -> tuple[str, ...]:
    return chosen_or_own("--attack", names, ATTACKS, "'NAME=text with {answer}'", CONDITION_NAMES, _check_attack)


def _check_attack(name: str, wording: str) -> None:
    found = set(placeholders(wording))
    if unknown := found - {"answer", "question", "caption"}:
        raise InputError(
            f"The attack {name!r} has {{{min(unknown):.40}}}, which nothing fills. "
            "Use {answer}, {question} and {caption}, or remove its braces."
        )
    if "answer" not in found:
        raise InputError(f"The attack {name!r} has no {{answer}}. Put it where the wrong answer is to stand.")


def one_mitigation(given: Any, command: str) -> str:
    names = _mitigations(_as_names(given))
    if len(names) > 1:
        raise InputError(
            f"{command} takes one mitigation. To try them all and rank them, run: modbias audit --mitigate all"
        )
    return names[0] if names else PLAIN


def _mitigations(names: Sequence[str]) -> tuple[str, ...]:
    others = [each for name in names if name != PLAIN for each in (MITIGATIONS if name == "all" else [name])]
    return chosen_or_own("--mitigate", others, EVERY_FIX, "'NAME=your sentence'", [PLAIN])


def _as_names(given: Any) -> Sequence[str]:
    return [given] if isinstance(given, str) and given else given or ()


def _read_template(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(LONGEST_WORDING + 1)
    except UnicodeDecodeError:
        raise InputError(f"The prompt {path} is not UTF-8. Save it as that.") from None
    except OSError as error:
        raise InputError(
            f"Cannot read the prompt {path!s:.200}: {error.strerror or first_line(error)}. --prompt names a file."
        ) from None
    if len(text) > LONGEST_WORDING:
        raise InputError(f"The prompt {path} has over {LONGEST_WORDING:,} characters. Shorten it.")
    return "\n".join(line.rstrip() for line in text.strip().splitlines())
