"""From a model's name to its files: a whole model, an adapter, or a folder that `modbias train` wrote."""

import json
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import snapshot_download
from huggingface_hub.errors import GatedRepoError
from transformers.utils.hub import cached_file

from modbias.models.config import ENCODER, MODEL, SIGLIP
from modbias.models.fusions import FUSIONS
from modbias.models.hf.exported import find_export
from modbias.models.hf.faults import CONNECT, explain_load_error, is_offline
from modbias.models.hf.trained import BASE, FUSION, METADATA, RECORD, ModelMetadata, TrainedFolder
from modbias.utils.errors import InputError
from modbias.utils.folders import read_stored
from modbias.utils.storage import file_digest, key

ADAPTER_CONFIG = "adapter_config.json"
NOT_THE_MODEL = {".pt", ".pth", ".md"}  # a trainer's optimisers and generators, and notes


@dataclass(frozen=True)
class Origin:
    """Where a model's files are. `revision` covers the base, and any adapter and fusion."""

    name: str
    base: str
    base_revision: str
    revision: str
    adapter: str | None = None
    trained: TrainedFolder | None = None
    merged: TrainedFolder | None = None  # of a whole model from `modbias export`

    @property
    def base_at(self) -> tuple[str, str | None]:
        """The base's name and, for a trained model, the commit that it was trained on."""
        return self.base, self.trained.metadata.base_commit if self.trained else None


def find_origin(name: str) -> Origin:
    if folder := _trained_folder(name):
        return _trained_origin(name, folder)
    if (base := _adapter_base(name)) is None:
        commit = revision(name)
        return Origin(name, name, commit, commit, merged=find_export(name))
    try:
        commit = revision(base)
    except InputError as error:
        raise InputError(f"{name} is an adapter whose {ADAPTER_CONFIG} names a missing base. {error}") from error
    return Origin(name, base, commit, f"{commit}+{revision(name, ADAPTER_CONFIG)}", name)


def _adapter_base(name: str) -> str | None:
    """The model that an adapter was trained on, or None if `name` is not an adapter."""
    try:
        config = Path(str(cached_file(name, ADAPTER_CONFIG)))
    except (OSError, ValueError):
        return None
    if any(config.parent.glob("model*.safetensors")):  # transformers puts these two together itself
        return None
    try:
        return str(json.loads(config.read_bytes())["base_model_name_or_path"] or "")
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{config} is damaged. Save the adapter again.") from None


def _trained_folder(name: str) -> Path | None:
    try:
        cached_file(name, METADATA)
    except (OSError, ValueError):
        if name and (Path(name) / RECORD).is_file() and not (Path(name) / "config.json").is_file():
            raise InputError(f"The training in {name} has not finished. Run its modbias train command again.") from None
        return None
    with explain_load_error(name, f"{name} did not download", "Try again"):
        return Path(name if Path(name).is_dir() else snapshot_download(name))


def _trained_origin(name: str, folder: Path) -> Origin:
    metadata = read_stored(ModelMetadata, folder / METADATA)
    if metadata.fusion not in FUSIONS:
        raise InputError(f"{name} has the fusion {metadata.fusion!r}, from a later version. Upgrade modbias.")
    base, adapter = metadata.base or str(folder / BASE), str(folder / metadata.adapter)
    if not metadata.base_commit:
        if not (Path(base) / "config.json").is_file():
            raise InputError(
                f"The base of {name} is no longer in {base}. Put it back, or set 'base' in {folder / METADATA}."
            )
        if revision(base) != metadata.base_digest:
            raise InputError(
                f"The files of {base} have changed since {name} was trained on it. Restore them, or train again."
            )
    commit = str(metadata.base_commit or metadata.base_digest)
    own = [file_digest(file) for file in (*sorted(Path(adapter).glob("adapter_*")), *folder.glob(FUSION))]
    return Origin(name, base, commit, f"{commit}+{key(metadata.fusion, own)}", adapter, TrainedFolder(folder, metadata))


def revision(name: str, config: str = "config.json", option: str = "--model") -> str:
    """A hub model's commit, or a digest of a folder's files. Sizes and times can stay the same when weights change."""
    folder = Path(name)
    if name and folder.is_dir():
        if not (folder / config).is_file():
            raise InputError(f"{name} holds no {config}. Give {option} a folder written by save_pretrained().")
        files = sorted(path for path in folder.glob("[!.]*") if path.is_file() and path.suffix not in NOT_THE_MODEL)
        return key([(path.name, file_digest(path)) for path in files])
    try:
        return Path(str(cached_file(name, config))).parent.name
    except (OSError, ValueError) as error:
        if isinstance(error.__cause__, GatedRepoError):
            raise InputError(f"{name} is gated. Accept its terms on huggingface.co, then run: hf auth login") from error
        if is_offline(error):
            raise InputError(
                f"The model {name!r} was not found on this machine, and huggingface.co cannot be reached. {CONNECT}"
            ) from error
        example = {"--encoder": ENCODER, "--vision": SIGLIP}.get(option, MODEL)
        raise InputError(
            f"The model {name!r} is not a folder, and was not found on huggingface.co. "
            f"Check the spelling and the connection; a name looks like {example}."
        ) from error
