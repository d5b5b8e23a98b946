"""Applying a mitigation to any model."""

from modbias.evaluation.config import Settings
from modbias.mitigations.scores import Aids
from modbias.mitigations.variants import BARYCENTRE
from modbias.utils.environment import missing_extra
from modbias.utils.errors import InputError


def choose_aids(settings: Settings) -> Aids:
    if BARYCENTRE not in settings.variants:
        return Aids(settings.contrast_weight)
    if missing := missing_extra("ot", f"--mitigate {BARYCENTRE}"):
        raise InputError(missing)
    from modbias.models.hf.text_encoder import load_encoder

    return Aids(settings.contrast_weight, load_encoder(settings.encoder, "cpu"))
