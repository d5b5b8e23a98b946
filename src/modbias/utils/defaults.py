"""Default settings, in a module light enough for `--help` to import."""

from typing import Final

MODEL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
SEED = 0
FRAMES = 6
LAYOUT: Final = "grid"
CHOICES = 4  # small models get lost among more
QUESTION = "What is this about?"
CONTRAST_WEIGHT = 0.7  # docs/fix-results.md says how it was fitted
SIGLIP = "google/siglip-base-patch16-224"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
PROBES = ("basic", "colour", "shape", "count", "position", "motion", "order", "combined")
CONCURRENCY = 4
TIMEOUT = 600.0  # a thinking model can take minutes
COMPARISON = "runs/comparison"

VALIDATION = 0.1
TEST = 0.2
