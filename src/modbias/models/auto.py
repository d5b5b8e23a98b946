"""From what a caller gives as `model` to a scorer."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from modbias.models.base import Scorer, check_attributes
from modbias.models.config import MODEL, InferenceConfig
from modbias.models.custom import ImportedScorer, names_an_object
from modbias.models.hf.trained import TrainedFolder
from modbias.utils.errors import InputError


class ModelChoice(NamedTuple):
    name: str
    load: Callable[[], Scorer]
    loads_weights: bool = False
    trained: TrainedFolder | None = None
    may_change: bool = False  # whether other weights could answer under the same fingerprint


def choose_model(model: Any, processor: Any, settings: InferenceConfig, keep_features: bool = False) -> ModelChoice:
    """Check everything that needs no weights. torch is imported only for a transformers model."""
    if settings.endpoint is not None:
        return _behind_endpoint(model, settings)
    for option in ("api_key_env", "max_tokens", "extra_body"):
        if getattr(settings, option):
            raise InputError(f"--{option.replace('_', '-')} goes with --endpoint. Add the server's address.")
    if isinstance(model, str | os.PathLike | None) and processor is None:
        model = MODEL if model is None else os.path.expanduser(model)
        if not names_an_object(model):
            from modbias.models.hf.loading import find_checkpoint

            checkpoint = find_checkpoint(model, settings)
            return ModelChoice(
                model,
                partial(checkpoint.load, keep_features),
                loads_weights=True,
                trained=checkpoint.origin.trained,
            )

    if settings.device or settings.dtype:
        raise InputError("device and dtype apply to a model given by name. Move a loaded one yourself, with .to().")
    scorer = _in_memory(model, processor, settings)
    check_attributes(scorer)
    may_change = isinstance(scorer, ImportedScorer) and scorer.may_change
    return ModelChoice(str(getattr(scorer, "name", type(scorer).__name__)), lambda: scorer, may_change=may_change)


def _in_memory(model: Any, processor: Any, settings: InferenceConfig) -> Scorer:
    if processor is not None:
        if not hasattr(model, "config"):
            raise InputError("A processor goes with a loaded transformers model. Pass both, or only the model's name.")
        from modbias.models.hf.loading import wrap_loaded

        return wrap_loaded(model, processor, settings)
    if isinstance(model, str):
        return ImportedScorer(model)
    if isinstance(model, Scorer) and not isinstance(model, type):
        return model
    raise InputError(
        f"Cannot audit a {type(model).__name__} by itself. Pass a model's name, a loaded model with processor=..., "
        "or an object with a score(media, prompts) method."
    )


def _behind_endpoint(model: Any, settings: InferenceConfig) -> ModelChoice:
    if settings.layout == "video":
        raise InputError("The OpenAI format has no video input. With --endpoint, use --layout grid or frames.")
    if settings.device or settings.dtype or not isinstance(model, str | None):
        raise InputError("With --endpoint the server runs the model. Give only its name, without --device or --dtype.")
    from modbias.models.endpoint.client import Client
    from modbias.models.endpoint.model import EndpointScorer
    from modbias.models.endpoint.preflight import only_model

    client = Client(settings)
    scorer = EndpointScorer(client, model or only_model(client), settings)
    return ModelChoice(scorer.name, lambda: scorer, may_change=True)
