"""Features for people with only photos: SigLIP's patches, pooled to a grid of regions."""

from collections.abc import Sequence
from functools import cached_property
from math import isqrt
from typing import Any

import torch
from PIL import Image
from transformers import AutoConfig, AutoImageProcessor, SiglipVisionModel

from modbias.models.hf.faults import SMALLER_MODEL, explain_out_of_memory, load_error
from modbias.models.hf.origins import revision
from modbias.models.hf.runtime import contiguous_patches, keep_freed_memory, quiet
from modbias.models.hf.weights import load_strict
from modbias.utils.config import user_path
from modbias.utils.errors import InputError, first_line
from modbias.utils.stats import Singles


class Siglip:
    """A `PhotoEncoder` on SigLIP's vision tower. The weights load on first use, which a full cache spares."""

    def __init__(self, name: str, device: torch.device, side: int, trained_with: str | None) -> None:
        is_folder = (folder := user_path(name)).is_dir()
        self.name, self.device, self.side = str(folder.resolve()) if is_folder else name, device, side
        with quiet():
            present = revision(self.name, "config.json", "--vision")
        if is_folder and trained_with not in (None, present):
            raise InputError(f"{name} has changed since the model was trained. Restore it, or train again.")
        self.revision = trained_with or present
        self._commit = "main" if is_folder else self.revision

    @explain_out_of_memory("encode the photos", SMALLER_MODEL)
    def encode(self, photos: Sequence[Image.Image]) -> Singles:
        processor, model = self._loaded
        pixels = processor(images=list(photos), return_tensors="pt").pixel_values.to(self.device)
        with torch.inference_mode(), contiguous_patches(model):
            patches = model(pixel_values=pixels).last_hidden_state
        sheet = patches.mT.unflatten(2, (isqrt(patches.shape[1]), -1)).cpu()
        return torch.nn.functional.adaptive_avg_pool2d(sheet, self.side).flatten(2).mT.numpy()

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        keep_freed_memory()
        name, commit, device = self.name, self._commit, self.device
        try:
            with quiet():
                config = AutoConfig.from_pretrained(name, revision=commit, trust_remote_code=False)
                if config.model_type not in ("siglip", "siglip_vision_model"):
                    raise ValueError("it is another kind of model")
                model = load_strict(SiglipVisionModel, name, revision=commit, dtype=torch.float32, device_map=device)
                processor = AutoImageProcessor.from_pretrained(name, revision=commit, trust_remote_code=False)
        except Exception as error:  # each weight format has errors of its own
            message = f"{name} did not load as SigLIP: {first_line(error)}. Check --vision."
            raise load_error(name, error, message) from error
        return processor, model
