"""Applying a mitigation to any model."""

from collections.abc import Collection

from modbias.mitigations.scores import Aids
from modbias.mitigations.variants import BARYCENTRE
from modbias.utils.environment import missing_extra
from modbias.utils.errors import InputError


def choose_aids(variants: Collection[str], contrast_weight: float, encoder: str) -> Aids:
    if BARYCENTRE not in variants:
        return Aids(contrast_weight)
    if missing := missing_extra("ot", f"--mitigate {BARYCENTRE}"):
        raise InputError(missing)
    from modbias.models.hf.text_encoder import load_encoder

    return Aids(contrast_weight, load_encoder(encoder, "cpu"))
