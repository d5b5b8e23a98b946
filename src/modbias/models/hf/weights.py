"""Loading weights whole and without code, onto one device or several, and sharing saved ones."""

import gc
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import is_offline_mode
from huggingface_hub.errors import OfflineModeIsEnabled
from transformers.utils.import_utils import ENV_VARS_TRUE_VALUES

from modbias.models.hf.faults import is_out_of_memory
from modbias.utils.errors import InputError

KERNELS = "USE_HUB_KERNELS"
FETCHING_QUANTISERS = ("eetq", "fbgemm_fp8", "metal", "mxfp4")  # these fetch their kernels whatever they are told
ROOM_TO_WORK = 0.1  # beside the weights, as a share of their size


def check_quantisation(name: str, config: Mapping[str, Any]) -> None:
    method = (config.get("quantization_config") or {}).get("quant_method")
    if method in FETCHING_QUANTISERS and not _allows_kernels():
        raise InputError(
            f"{name} is quantised with {method}, which runs compiled code from huggingface.co. "
            f"Set {KERNELS}=YES to allow that, or use another checkpoint."
        )


def load_strict(loader: Any, name: str, unused: tuple[str, ...] = (), **options: Any) -> Any:
    """Load a model, and refuse missing weights outside the `unused` prefixes. transformers would make them random."""
    if not _allows_kernels():
        # Left alone, it fetches compiled kernels from the Hub: for layers, and for an attention that the config names.
        options |= {"use_kernels": False, "attn_implementation": None}
    try:
        model, report = loader.from_pretrained(name, output_loading_info=True, **options)
    except OSError as error:
        if is_offline_mode() and not Path(name).is_dir():  # it says only that the weights do not exist
            raise OfflineModeIsEnabled(name) from error
        raise
    if getattr(model, "is_quantized", False):
        os.environ.setdefault(KERNELS, "NO")  # its layers fetch theirs on first use, and take no argument
    if missing := [weight for weight in report["missing_keys"] if not weight.startswith(unused)]:
        raise ValueError(f"it lacks {len(missing)} weights, such as {min(missing)}, so part of it would be random")
    return model


def load_spread(load: Callable[..., Any], device: torch.device) -> Any:
    """Load a model onto one GPU or, if it leaves too little room there, spread its layers over all of them."""
    try:
        model = load(device_map=device)
        if torch.cuda.mem_get_info(device)[0] >= ROOM_TO_WORK * model.get_memory_footprint():
            return model
        del model
    except Exception as error:
        if not is_out_of_memory(error):
            raise
    gc.collect()
    torch.cuda.empty_cache()
    free = {index: torch.cuda.mem_get_info(index)[0] for index in range(torch.cuda.device_count())}
    model = load(device_map="balanced", max_memory={index: int(x / (1 + ROOM_TO_WORK)) for index, x in free.items()})
    if {"cpu", "disk"} & set(getattr(model, "hf_device_map", {}).values()):  # it would be read in again for each pass
        raise MemoryError
    return model


def share_weights(folder: Path) -> None:
    """Give weight files the mode of the config beside them, since safetensors lets only their owner read them."""
    mode = next(folder.glob("*config.json")).stat().st_mode
    for file in folder.glob("*.safetensors"):
        file.chmod(mode)


def _allows_kernels() -> bool:
    return os.environ.get(KERNELS, "").upper() in ENV_VARS_TRUE_VALUES
