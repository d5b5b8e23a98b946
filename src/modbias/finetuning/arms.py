"""The models that a study trains."""

UNTRAINED = "untrained"
CONTROL = "mlp-conflict"  # what every other way of training has to beat
ASSEMBLED = "assembled"
VISION = "google/siglip-base-patch16-224"
LLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
AUDIT_SEEDS = (0, 1, 2)
AUDIT_CHOICES = 4

ARMS: dict[str, dict[str, str]] = {
    **{
        f"{fusion}-{mix}": {"fusion": fusion, "mix": mix}
        for mix in ("matching", "conflict")
        for fusion in ("mlp", "ivtp", "cross-attention")
    },
    "mlp-even": {"trust": "even"},
    ASSEMBLED: {},
}
