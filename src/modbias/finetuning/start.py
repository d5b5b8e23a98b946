"""What a training run starts from, checked before any weights load."""

from typing import NamedTuple

from modbias.finetuning.config import GRPO, TrainConfig
from modbias.finetuning.record import TrainingFolder
from modbias.models.fusions import FUSIONS
from modbias.models.hf.assembling import check_parts
from modbias.models.hf.loading import find_checkpoint
from modbias.models.hf.origins import revision
from modbias.models.hf.trained import TRAINED_ON, TRAINED_ON_NOTHING, TrainedOn
from modbias.utils.environment import missing_pot
from modbias.utils.errors import InputError
from modbias.utils.folders import read_stored


class Start(NamedTuple):
    revisions: list[str]
    seen: TrainedOn = TRAINED_ON_NOTHING  # these two for a model that modbias has trained before
    seconds: float = 0.0


def check_methods(settings: TrainConfig) -> None:
    if settings.fusion not in FUSIONS:
        raise InputError(f"--fusion cannot be {settings.fusion!r:.60}. Choose from {', '.join(FUSIONS)}.")
    for method in settings.method:
        if method != GRPO and (missing := missing_pot(f"--method {method}")):
            raise InputError(missing)


def check_start(settings: TrainConfig) -> Start:
    check_methods(settings)
    if settings.vision and settings.llm:
        parts = {"--vision": settings.vision, "--llm": settings.llm}
        revisions = [revision(name, "config.json", option) for option, name in parts.items()]
        check_parts(settings.vision, settings.llm)
        return Start(revisions)
    origin = find_checkpoint(str(settings.model), settings).origin
    if not origin.trained:
        if origin.adapter:
            raise InputError(
                f"{origin.name} is an adapter. Train from its base, {origin.base}, or merge the two first."
            )
        return Start([origin.revision])
    earlier = TrainingFolder(origin.trained.folder).read_record()
    for name in ("fusion", "rank"):
        if (value := getattr(earlier.settings, name)) != getattr(settings, name):
            raise InputError(f"{origin.name} was trained with --{name} {value}. Give the same to go on from it.")
    seen = read_stored(TrainedOn, origin.trained.folder / TRAINED_ON)
    return Start([origin.revision], seen, earlier.earlier_seconds + earlier.seconds)
