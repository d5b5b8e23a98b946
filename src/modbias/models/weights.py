"""transformers fills the weights that a checkpoint lacks with random ones, and only warns."""

from typing import Any


def load_whole(loader: Any, name: str, unused: tuple[str, ...] = (), **options: Any) -> Any:
    """`unused` holds the prefixes of weights that may be missing."""
    model, report = loader.from_pretrained(name, output_loading_info=True, **options)
    if missing := [weight for weight in report["missing_keys"] if not weight.startswith(unused)]:
        raise ValueError(f"it lacks {len(missing)} weights, such as {min(missing)}, so part of it would be random")
    return model
