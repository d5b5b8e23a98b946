"""Checking a model before its weights load, and placing it on a device."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING, AutoConfig, AutoProcessor, PreTrainedConfig

from modbias.models.config import MODEL, ModelConfig
from modbias.models.fusions import FUSIONS
from modbias.models.fusions.base import Fusion
from modbias.models.hf.chat import ChatProcessor
from modbias.models.hf.devices import choose_device, choose_dtype
from modbias.models.hf.faults import explain_load_error, load_error
from modbias.models.hf.feature_cache import BoundedCache, FeatureCache
from modbias.models.hf.model import HFModel, evaluating
from modbias.models.hf.origins import ADAPTER_CONFIG, Origin, find_origin
from modbias.models.hf.runtime import keep_freed_memory, quiet
from modbias.models.hf.trained import FUSION
from modbias.models.hf.weights import check_quantisation, load_spread, load_strict
from modbias.utils.environment import process_count
from modbias.utils.errors import InputError, first_line
from modbias.utils.storage import key

LOADERS = ("AutoModelForImageTextToText", "AutoModelForCausalLM", "AutoModel")


@dataclass(frozen=True)
class Checkpoint:
    """A transformers model that is checked, but not yet loaded."""

    origin: Origin
    loader: str
    trusted: bool  # whether its own code may run
    chat: ChatProcessor
    device: torch.device
    dtype: torch.dtype
    may_spread: bool = False  # over all GPUs, if it does not fit on one
    shard: Callable[[Callable[[], Any]], Any] | None = None  # loads by a function, and divides among the processes

    def load(self, keep_features: bool = False) -> HFModel:
        """Load the weights. `keep_features` caches vision features on disk."""
        adapter = self.origin.adapter
        model = self.base_model(self.may_spread)
        model = self._adapted(model, adapter) if adapter else model
        loaded = HFModel(model, self.chat, self.origin, self._fusion(model))
        libraries = [version(name) for name in ("modbias", "transformers", "torch", "peft")]
        machine = self.loader, self.device.type, str(self.dtype), self.chat.options, self.chat.template, libraries
        loaded.fingerprint = key(self.origin.revision, self.chat.lead, *machine)
        if keep_features:
            # The projector's input is the same for every model trained from one base, and its output is not.
            loaded.runner.feature_cache = BoundedCache(*self._source(self.origin.base_revision))
            if loaded.runner.encoder:
                loaded.runner.encoder.disk = self.encoding_cache(self.origin.revision)
        return loaded

    def feature_cache(self) -> FeatureCache:
        return FeatureCache(*self._source(self.origin.base_revision))

    def encoding_cache(self, revision: str) -> BoundedCache:
        return BoundedCache("projected", *self._source(revision))

    def _source(self, revision: str) -> tuple[object, ...]:
        libraries = [version(name) for name in ("transformers", "torchvision")]
        return revision, self.device.type, str(self.dtype), self.chat.options, libraries

    def _fusion(self, model: Any) -> Fusion | None:
        if not (trained := self.origin.trained) or not trained.metadata.packs:
            return None
        fusion = FUSIONS[trained.metadata.fusion](model.config.get_text_config().hidden_size)
        fusion.load(trained.folder / FUSION)
        return fusion.to(self.device, self.dtype).eval()

    def base_model(self, may_spread: bool = False) -> Any:
        if self.shard:  # the whole of it may not fit on a GPU
            return self.shard(replace(self, device=torch.device("cpu"), shard=None).base_model)
        base, commit = self.origin.base_at
        keep_freed_memory()
        options: dict[str, Any] = {"revision": commit, "dtype": self.dtype, "trust_remote_code": self.trusted}
        advice = "Save the model again" if Path(base).is_dir() else "Check the connection, or download it again"
        with quiet(), explain_load_error(base, f"The weights of {base} did not load", advice):
            load = partial(load_strict, getattr(transformers, self.loader), base, **options)
            model = load_spread(load, self.device) if may_spread else load(device_map=self.device)
        self.chat.detect_thinking(model)
        return model

    @quiet()
    def _adapted(self, model: Any, adapter: str) -> Any:
        model = load_adapter(model, adapter)
        if not self.origin.trained:  # it may have learnt to think. Ours keep the prompt that they were trained on.
            self.chat.detect_thinking(model)
        elif self.dtype == torch.float32 and not self.shard:
            # Merging is faster, but half precision rounds a small adapter away.
            return model.merge_and_unload()
        return model


def load_adapter(model: Any, adapter: str) -> Any:
    from peft import PeftModel

    problem = f"The adapter {adapter} does not load onto its base model"
    with explain_load_error(adapter, problem, f"Check base_model_name_or_path in its {ADAPTER_CONFIG}", 300):
        return PeftModel.from_pretrained(model, adapter, strict_adapter_check="error")


def find_checkpoint(name: str, settings: ModelConfig, lead: str = "") -> Checkpoint:
    """Check a Hub model or a folder, and open its processor. `lead` goes before the media, unless it saved its own."""
    device, trusted = choose_device(settings.device), settings.trust_remote_code
    with quiet():
        origin = find_origin(name)
        try:
            loader = _loader(origin, trusted)
            source, commit = (name, None) if any(Path(name).glob("*processor_config.json")) else origin.base_at
            processor = AutoProcessor.from_pretrained(source, revision=commit, trust_remote_code=trusted)
        except InputError:
            raise
        except (OSError, ValueError, ImportError) as error:
            message = (
                f"transformers cannot open {name}: {first_line(error)}. Use a model that it supports, "
                "or wrap this one as a scorer and give --model module:object."
            )
            raise load_error(name, error, message) from error
        lead = origin.trained.metadata.lead if origin.trained else lead
        chat = ChatProcessor(processor, settings.full_resolution, settings.layout, lead)
    dtype = getattr(torch, settings.dtype or choose_dtype(device))
    # A launcher gives each process a GPU of its own.
    may_spread = str(device) == "cuda" and torch.cuda.device_count() > 1 and process_count() == 1
    return Checkpoint(origin, loader, trusted, chat, device, dtype, may_spread)


def wrap_loaded(model: Any, processor: Any, settings: ModelConfig) -> HFModel:
    """Wrap a model that the caller has loaded. It has no fingerprint, since its weights can change at any time."""
    chat = ChatProcessor(processor, settings.full_resolution, settings.layout)
    with evaluating(model):
        chat.detect_thinking(model)
    return HFModel(model, chat, origin=None, fusion=None)


def _loader(origin: Origin, trusted: bool) -> str:
    """Name the auto class that opens the model."""
    name, commit = origin.base_at
    described, _ = PreTrainedConfig.get_config_dict(name, revision=commit)
    check_quantisation(name, described)
    its_own = [loader for loader in LOADERS if loader in described.get("auto_map", {})]
    if its_own and trusted:
        return its_own[0]
    if its_own and described.get("model_type") not in transformers.CONFIG_MAPPING:
        raise InputError(f"{name} runs code of its own. Read that code, and if you trust it add --trust-remote-code.")
    config = AutoConfig.from_pretrained(name, revision=commit, trust_remote_code=False)
    if type(config) not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        raise InputError(
            f"{name} ({config.model_type}) does not answer questions about images. "
            f"Give --model a vision-language model, such as {MODEL}."
        )
    return LOADERS[0]
