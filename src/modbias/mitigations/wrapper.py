"""Applying a mitigation to any model."""

from collections.abc import Collection

from modbias.mitigations.scores import MitigationContext
from modbias.mitigations.variants import BARYCENTRE
from modbias.utils.environment import missing_extra
from modbias.utils.errors import InputError


def mitigation_context(variants: Collection[str], contrast_weight: float, encoder: str) -> MitigationContext:
    if BARYCENTRE not in variants:
        return MitigationContext(contrast_weight)
    if missing := missing_extra("ot", f"--mitigate {BARYCENTRE}"):
        raise InputError(missing)
    from modbias.models.hf.text_encoder import load_encoder

    return MitigationContext(contrast_weight, load_encoder(encoder, "cpu"))
