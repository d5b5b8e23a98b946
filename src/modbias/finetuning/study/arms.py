"""The models that a study trains."""

from modbias.utils import defaults

UNTRAINED = "untrained"
CONTROL = "mlp-conflict"  # what every other way of training has to beat
ASSEMBLED = "assembled"
VISION = defaults.SIGLIP
LLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
AUDIT_SEEDS = (0, 1, 2)
GRPO = "grpo"  # the arm that goes on from the control
GRPO_STEPS = 0.3  # as a share of the control's, so that it takes about as long (benchmarks/training_steps.py)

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
    GRPO: {"method": "grpo"},
}
ARMS = {name: _CHANGES[CONTROL] | changes for name, changes in _CHANGES.items()}
