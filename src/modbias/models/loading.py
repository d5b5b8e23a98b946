"""Finding a model, checking it before its weights load, and placing it on a device."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub.errors import GatedRepoError
from transformers import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING, AutoConfig, AutoProcessor, PreTrainedConfig
from transformers.utils.hub import cached_file

from modbias.errors import InputError, first_line
from modbias.models import adapters
from modbias.models.chat import Chat
from modbias.models.local import LocalScorer
from modbias.models.quiet import quiet
from modbias.models.tuning import keep_freed_memory
from modbias.protocol import defaults
from modbias.protocol.settings import Settings
from modbias.storage import file_digest, key

LOADERS = ("AutoModelForImageTextToText", "AutoModelForCausalLM", "AutoModel")
TRAINER_STATE = {".pt", ".pth"}  # optimisers and generators: large, and no part of the model


@dataclass(frozen=True)
class Checkpoint:
    """A model that has passed every check that needs no weights."""

    name: str
    base: str  # differs from the name for an adapter
    revision: str
    loader: str
    trust_remote_code: bool
    chat: Chat
    device: torch.device
    dtype: torch.dtype

    def load(self) -> LocalScorer:
        with quiet():
            model = self._base_model()
            if self.base != self.name:
                model = adapters.attach(model, self.name)
        keep_freed_memory()
        libraries = [version(name) for name in ("modbias", "transformers", "torch", "peft")]
        fingerprint = key(self.revision, self.loader, self.device.type, str(self.dtype), self.chat.options, libraries)
        return LocalScorer(model, self.chat, self.name, self.revision, fingerprint)

    def _base_model(self) -> Any:
        try:
            model, report = getattr(transformers, self.loader).from_pretrained(
                self.base,
                dtype=self.dtype,
                device_map=self.device,
                trust_remote_code=self.trust_remote_code,
                output_loading_info=True,
            )
        except Exception as error:  # each weight format has errors of its own
            raise InputError(
                f"The weights of {self.base} did not load: {first_line(error)}. Download or save the model again."
            ) from error
        if missing := sorted(report["missing_keys"]):
            raise InputError(
                f"{self.base} lacks {len(missing)} weights, such as {missing[0]}, so part of it would be random. "
                "Use a complete checkpoint."
            )
        return model


def find_checkpoint(name: str, settings: Settings) -> Checkpoint:
    device, trusted = choose_device(settings.device), settings.trust_remote_code
    with quiet():
        base, commit = _base_and_revision(name)
        try:
            loader = _loader(base, trusted)
            saved_beside = any(Path(name).glob("*processor_config.json"))
            processor = AutoProcessor.from_pretrained(name if saved_beside else base, trust_remote_code=trusted)
        except InputError:
            raise
        except (OSError, ValueError, ImportError) as error:
            raise InputError(
                f"transformers cannot open {name}: {first_line(error)}. Use a model that it supports, "
                "or wrap this one as a scorer and give --model module:object."
            ) from error
        chat = Chat(processor, settings.full_resolution, settings.layout)
    dtype = getattr(torch, settings.dtype or choose_dtype(device))
    return Checkpoint(name, base, commit, loader, trusted, chat, device, dtype)


def wrap_loaded(model: Any, processor: Any, settings: Settings) -> LocalScorer:
    """A caller's model has no fingerprint, since its weights can change between two audits."""
    name = model.config.name_or_path or type(model).__name__
    return LocalScorer(model, Chat(processor, settings.full_resolution, settings.layout), name)


def choose_device(name: str | None) -> torch.device:
    best = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        torch.zeros(1, device=name or best).item()
    except (RuntimeError, AssertionError, ImportError):
        raise InputError(f"--device cannot be {name or best!r}: torch cannot use it here. Try cpu.") from None
    return torch.device(name or best)


def choose_dtype(device: torch.device) -> str:
    if device.type == "cuda":
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
    # Half precision is three times slower on a CPU that has to emulate it.
    return "float16" if device.type == "mps" else "float32"


def _loader(name: str, trusted: bool) -> str:
    described, _ = PreTrainedConfig.get_config_dict(name)
    its_own = [loader for loader in LOADERS if loader in described.get("auto_map", {})]
    if its_own and trusted:
        return its_own[0]
    if its_own and described.get("model_type") not in transformers.CONFIG_MAPPING:
        raise InputError(f"{name} runs code of its own. Read that code, and if you trust it add --trust-remote-code.")
    config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    if type(config) not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        raise InputError(
            f"{name} ({config.model_type}) does not answer questions about images. "
            f"Give --model a vision-language model, such as {defaults.MODEL}."
        )
    return LOADERS[0]


def _base_and_revision(name: str) -> tuple[str, str]:
    if (base := adapters.base_of(name)) is None:
        return name, revision(name, "config.json")
    try:
        return base, f"{revision(base, 'config.json')}+{revision(name, adapters.CONFIG)}"
    except InputError as error:
        raise InputError(f"{name} is an adapter whose {adapters.CONFIG} names a missing base. {error}") from error


def revision(name: str, config: str, option: str = "--model") -> str:
    """A hub model's commit, or a digest of a folder's files. Sizes and times can stay the same when weights change."""
    folder = Path(name)
    if name and folder.is_dir():
        if not (folder / config).is_file():
            raise InputError(f"{name} holds no {config}. Give {option} a folder written by save_pretrained().")
        files = sorted(path for path in folder.iterdir() if path.is_file() and path.suffix not in TRAINER_STATE)
        return key([(path.name, file_digest(path)) for path in files])
    try:
        return Path(str(cached_file(name, config))).parent.name
    except (OSError, ValueError) as error:
        if isinstance(error.__cause__, GatedRepoError):
            raise InputError(f"{name} is gated. Accept its terms on huggingface.co, then run: hf auth login") from error
        raise InputError(
            f"The model {name!r} is not a folder, and was not found on huggingface.co. "
            f"Check the spelling and the connection; a name looks like {defaults.MODEL}."
        ) from error
