"""Loading a model to train: the pass that suits it, its encoded media, and the weights to train."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from accelerate.utils import parse_flag_from_env

from modbias.data.sampling import ProgressFn
from modbias.finetuning.config import TrainConfig
from modbias.finetuning.encoding import EncodingCache, MediaSource, PixelEncodings
from modbias.finetuning.model import TrainableModel
from modbias.models.hf.loading import Checkpoint
from modbias.models.hf.onednn import fast_products
from modbias.models.hf.passes import Pass, choose_pass
from modbias.models.hf.runner import Runner
from modbias.models.hf.runtime import quiet
from modbias.training.distributed import DistributedContext
from modbias.utils.errors import InputError


def load_for_training(
    checkpoint: Checkpoint,
    config: TrainConfig,
    sources: Sequence[MediaSource],
    first: int,
    distributed: DistributedContext,
    track: ProgressFn,
) -> tuple[TrainableModel, EncodingCache]:
    """Load the model, encode the sources from the `first` on, and add the weights to train."""
    runner, origin = Runner(distributed.sharded(checkpoint).base_model(), checkpoint.chat), checkpoint.origin
    encodings = EncodingCache(runner, checkpoint.feature_cache(), config.media_loader)
    with quiet(), torch.no_grad():
        way = choose_pass(runner, encodings.load_media(sources[0]))
        _require_suited(way, config, origin.name)
        if way is Pass.PIXELS:
            encodings = PixelEncodings(runner, encodings.cache, config.media_loader)
            if runner.encoder:
                runner.encoder.disk = checkpoint.encoding_cache(origin.base_revision)
        encodings.fill(sources, first, track)
    model = TrainableModel(runner, config, way, origin.trained)
    if config.gradient_checkpointing or parse_flag_from_env("FSDP_ACTIVATION_CHECKPOINTING"):
        _checkpoint_layers(runner.model)
    return model, encodings


def _checkpoint_layers(model: Any) -> None:
    """Keep only each layer's input for the backward pass, and run the layer again there, with the same kernels."""
    if not model.supports_gradient_checkpointing:
        raise InputError(f"A {model.config.model_type} model has no gradient checkpointing. Leave the option out.")
    options = {"use_reentrant": False, "context_fn": lambda: (nullcontext(), fast_products(model.device))}
    model.activation_checkpointing_enable(options)
    model.disable_input_require_grads()  # only the reentrant kind needs that


def _require_suited(way: Pass, config: TrainConfig, name: str) -> None:
    """Refuse a fusion or a method that needs a faster pass than the model has."""
    if way is not Pass.PACKED and config.fusion != "mlp":
        raise InputError(
            f"{name} has layers, positions or masks of its own kind, which "
            f"--fusion {config.fusion} cannot be trained through. Use --fusion mlp."
        )
    if way is Pass.PIXELS and config.method and not config.uses_grpo:
        raise InputError(
            f"--method {config.method[0]} aligns a projector's output, and {name} sees pictures by more than "
            "that. Leave out --method, to train LoRA alone."
        )
