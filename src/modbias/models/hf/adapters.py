"""PEFT adapters."""

import json
from pathlib import Path
from typing import Any

from transformers.utils.hub import cached_file

from modbias.models.hf.faults import load_error
from modbias.utils.errors import InputError, first_line

CONFIG = "adapter_config.json"


def base_of(name: str) -> str | None:
    """The model that an adapter was trained on, or None if `name` is not an adapter."""
    try:
        config = Path(str(cached_file(name, CONFIG)))
    except (OSError, ValueError):
        return None
    if any(config.parent.glob("model*.safetensors")):  # transformers puts these two together itself
        return None
    try:
        return str(json.loads(config.read_bytes())["base_model_name_or_path"] or "")
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{config} is damaged. Save the adapter again.") from None


def attach(model: Any, adapter: str) -> Any:
    """Left unmerged: merging rounds a small adapter away in half precision."""
    from peft import PeftModel

    try:
        return PeftModel.from_pretrained(model, adapter, strict_adapter_check="error")
    except Exception as error:  # each kind of adapter has errors of its own
        message = (
            f"The adapter {adapter} does not load onto its base model: {first_line(error):.300}. "
            f"Check base_model_name_or_path in its {CONFIG}."
        )
        raise load_error(adapter, error, message) from error


def without_wrapper(model: Any) -> Any:
    """The transformers model with its adapted layers, or None if the adapter works through PEFT's wrapper."""
    if not hasattr(model, "get_base_model"):
        return model
    config = model.active_peft_config
    wrapped = config.is_prompt_learning or config.peft_type in ("XLORA", "POLY")
    return None if wrapped or getattr(config, "alora_invocation_tokens", None) else model.get_base_model()
