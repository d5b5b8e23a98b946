"""The models that a study trains, and the options of `modbias study`."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from modbias.data.config import MAX_OPTIONS
from modbias.finetuning.config import GRPO, RecipeConfig
from modbias.models.config import MODEL, SIGLIP
from modbias.utils.config import Accepts, CommandOptions, ModelName, OneOrSeveral, Seeds, UserPath, option

UNTRAINED = "untrained"
CONTROL = "mlp-conflict"  # what every other way of training has to beat
ASSEMBLED = "assembled"
LLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
GRPO_STEPS = 0.3  # GRPO goes on from the control for this share of its steps, which takes about as long

_CHANGES: dict[str, dict[str, object]] = {
    **{
        f"{fusion}-{mix}": {"fusion": fusion, "mix": mix}
        for mix in ("matching", "conflict")
        for fusion in ("mlp", "ivtp", "cross-attention")
    },
    "mlp-even": {"trust": "even"},
    ASSEMBLED: {},
    "hard-conflicts": {"mix": "hard"},
    "otdd": {"method": "otdd"},
    "ot": {"method": "ot"},
    "ot-entropy-temporal": {"method": ("ot-entropy", "ot-temporal")},
    GRPO: {"method": GRPO},
}
ARMS = {name: _CHANGES[CONTROL] | changes for name, changes in _CHANGES.items()}
Arm = Literal[*ARMS]  # type: ignore[valid-type]


class StudyOptions(RecipeConfig, CommandOptions):
    """The arguments of `modbias study`."""

    train_data: Any = option("The data that every arm is trained on.", kw_only=False)
    test_data: Any = option("The data that they are audited on.", kw_only=False)
    out: UserPath = option("The folder for the models, the audits and the report.", "DIR")
    arm: Accepts[Sequence[str], Annotated[tuple[Arm, ...], OneOrSeveral]] = option(
        f"Train only these: {', '.join(ARMS)}.", "NAME", default=()
    )
    model: ModelName = option("The model to retrofit.", "NAME_OR_DIR", default=MODEL)
    vision: ModelName = option("For the assembled model.", "NAME_OR_DIR", default=SIGLIP)
    llm: ModelName = option("For the assembled model.", "NAME_OR_DIR", default=LLM)
    audit_seed: Seeds = option("Audit each model with this seed.", "N", default=(0, 1, 2), min_length=1, max_length=100)
    audit_choices: int | None = option("--choices, for the audits.", "N", default=None, ge=2, le=MAX_OPTIONS)
    audit_limit: int | None = option("Audit N items.", "N", default=None, ge=2)
