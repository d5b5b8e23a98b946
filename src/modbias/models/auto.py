"""Choosing the back end for what a caller gives as `model`."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from modbias.models.base import Model
from modbias.models.config import MODEL, InferenceConfig
from modbias.models.custom import CustomModel, import_model, is_scorer, names_an_object
from modbias.models.hf.trained import TrainedFolder
from modbias.utils.config import flag
from modbias.utils.errors import InputError


class ModelSpec(NamedTuple):
    """A model that has passed every check that needs no weights."""

    name: str
    load: Callable[[], Model]
    loads_weights: bool = False
    trained: TrainedFolder | None = None


def resolve_model(model: Any, processor: Any, settings: InferenceConfig, keep_features: bool = False) -> ModelSpec:
    """Choose a back end and check it. torch is imported only for a transformers model.

    Args:
        model: A name, a folder, module:object, a loaded transformers model, a `Scorer`, or None for the default.
        processor: The processor of a loaded transformers model, or None.
        settings: How to run it. With an `endpoint`, `model` names a model on that server.
        keep_features: Whether a local model keeps its vision features on disk.
    """
    if settings.endpoint is not None:
        served = _behind_endpoint(model, settings)
        return ModelSpec(served.name, lambda: served)
    for name in ("api_key_env", "max_tokens", "extra_body"):
        if getattr(settings, name):
            raise InputError(f"{flag(name)} goes with --endpoint. Add the server's address.")
    if isinstance(model, str | os.PathLike | None) and processor is None:
        model = MODEL if model is None else os.path.expanduser(model)
        if not names_an_object(model):
            from modbias.models.hf.loading import find_checkpoint

            checkpoint = find_checkpoint(model, settings)
            load = partial(checkpoint.load, keep_features)
            trained = checkpoint.origin.trained or checkpoint.origin.merged
            return ModelSpec(model, load, loads_weights=True, trained=trained)
    loaded = _in_memory(model, processor, settings)
    return ModelSpec(loaded.name, lambda: loaded)


def _in_memory(model: Any, processor: Any, settings: InferenceConfig) -> Model:
    if settings.device or settings.dtype:
        raise InputError("device and dtype apply to a model given by name. Move a loaded one yourself, with .to().")
    if processor is not None:
        if not hasattr(model, "config"):
            raise InputError("A processor goes with a loaded transformers model. Pass both, or only the model's name.")
        from modbias.models.hf.loading import wrap_loaded

        return wrap_loaded(model, processor, settings)
    if isinstance(model, Model):
        return model
    if isinstance(model, str):
        return import_model(model)
    if is_scorer(model) and not isinstance(model, type):
        return CustomModel(model)
    raise InputError(
        f"Cannot audit a {type(model).__name__} by itself. Pass a model's name, a loaded model with processor=..., "
        "or an object with a score(media, prompts) method."
    )


def require_remote(model: Any, settings: InferenceConfig) -> None:
    """Refuse the options that cannot go with an endpoint."""
    if settings.layout == "video":
        raise InputError("The OpenAI format has no video input. With --endpoint, use --layout grid or frames.")
    if settings.device or settings.dtype or not isinstance(model, str | None):
        raise InputError("With --endpoint the server runs the model. Give only its name, without --device or --dtype.")


def _behind_endpoint(model: Any, settings: InferenceConfig) -> Model:
    require_remote(model, settings)
    from modbias.models.endpoint.model import EndpointModel

    return EndpointModel(model, settings)
