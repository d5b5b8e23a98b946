"""Default settings of training, in a module light enough for `--help` to import."""

from modbias.utils.defaults import SIGLIP

BATCH_SIZE = 2
CHOICES = 8  # the most; each question draws its own number
LEARNING_RATE = 3e-4
RANK = 16
VALIDATION = 0.1
OT_WEIGHT = 0.1
ANCHOR_WEIGHT = 0.01
GRPO = "grpo"
GRPO_LEARNING_RATE = 1e-4
METHODS = {"otdd": "ot", "ot": "ot", "ot-entropy": "ot", "ot-temporal": "ot", GRPO: "grpo"}  # with the extra of each
TRUSTS = {"media": 1.0, "even": 0.5, "caption": 0.0}
PRESETS: dict[str, dict[str, object]] = {
    "thesis": {
        "vision": SIGLIP,
        "llm": "meta-llama/Llama-2-7b-hf",
        "objective": "captioning",
        "mix": "matching",
        "steps": 50_000,
        "batch_size": 2,
        "accumulation": 16,
        "learning_rate": 2e-5,
    }
}
