"""Default settings, in a module light enough for `--help` to import."""

from typing import Final

MODEL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
SEED = 0
FRAMES = 6
LAYOUT: Final = "grid"
CHOICES = 8
QUESTION = "What is this about?"
CONTRAST_WEIGHT = 0.7  # docs/fix-results.md says how it was fitted
SIGLIP = "google/siglip-base-patch16-224"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
PROBES = ("basic", "colour", "shape", "count", "position", "motion", "order", "combined")
CONCURRENCY = 4
TIMEOUT = 120.0
COMPARISON = "runs/comparison"
