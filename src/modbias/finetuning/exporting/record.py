"""An exported model's record, and its folder, which appears whole or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import Field, JsonValue
from safetensors import SafetensorError

from modbias.models.config import Dtype
from modbias.models.hf.exported import EXPORT, ExportMetadata
from modbias.utils.environment import library_versions
from modbias.utils.errors import InputError, first_line
from modbias.utils.folders import OutputFolder


class ExportRecord(ExportMetadata, frozen=True):
    """The contents of modbias-export.json."""

    revision: str  # of the trained model, as its audits record it
    dtype: Dtype
    kept: dict[str, float]  # the share of the update that each number type keeps
    gap: float  # from the adapter's log-probabilities
    processor_options: dict[str, JsonValue]
    thinking: str | None
    versions: dict[str, str] = Field(default_factory=library_versions)


class _Workplace(OutputFolder[ExportRecord]):
    """The hidden folder beside `out` in which an export is written. Nothing that a killed run left there is of use."""

    kind, record_file, record_type = "export", EXPORT, ExportRecord

    def has_work(self) -> bool:
        return True  # so that `claim` leaves its removal to `new_folder`

    def is_ours(self) -> bool:
        return any(self.path.glob(".modbias-export-lock"))


@contextmanager
def new_folder(out: Path) -> Iterator[Path]:
    """Yield a draft, which becomes `out` in one step. That step cannot replace a folder that holds anything."""
    place = out.resolve()
    if place.exists() and (not place.is_dir() or any(place.iterdir())):
        raise InputError(f"{out} exists and is not an empty folder. Export replaces nothing: give --out a new one.")
    if place.is_mount() or place == Path.cwd():
        raise InputError(f"{out} is in use, so the export cannot take its place. Give --out a new folder inside it.")
    workplace = _Workplace(place.with_name(f".writing-{place.name}"))
    with workplace.claim():
        try:
            shutil.rmtree(draft := workplace / "draft", ignore_errors=True)
            yield draft
            draft.rename(place)
        except (OSError, SafetensorError) as error:
            cause = getattr(error, "strerror", None) or first_line(error)
            raise InputError(f"Cannot write {out}: {cause}. Free some space, or give --out another folder.") from error
        finally:
            shutil.rmtree(workplace.path, ignore_errors=True)
