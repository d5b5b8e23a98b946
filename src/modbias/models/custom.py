"""A scorer from the user's own code, named as module:object."""

import inspect
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from operator import attrgetter
from pathlib import Path
from typing import Any

from modbias.data.media.frames import Media
from modbias.models.base import Score, Scorer, check_attributes
from modbias.models.prompts import Prompt
from modbias.utils.errors import InputError, first_line
from modbias.utils.storage import file_digest, key


def names_an_object(model: str) -> bool:
    return bool(re.fullmatch(r"(\w[\w.]*|.+\.py):[\w.]+", model)) and not Path(model).exists()


class ImportedScorer:
    """Lets the command resume: with no fingerprint of its own, a scorer is known by its source."""

    def __init__(self, spec: str) -> None:
        place, _, attribute = spec.rpartition(":")
        module = _import(place)
        try:
            found = attrgetter(attribute)(module)
        except AttributeError:
            raise InputError(f"{place} has no {attribute!r}. Name a scorer in it, or what makes one.") from None
        if inspect.isclass(found) or (callable(found) and not isinstance(found, Scorer)):
            found = _made_by(found, spec)
        if not isinstance(found, Scorer):
            raise InputError(f"{spec} gives a {type(found).__name__}. It needs a score(media, prompts) method.")
        check_attributes(found)
        self.scorer = found
        self.name = str(getattr(found, "name", spec))
        own = getattr(found, "fingerprint", None)
        self.fingerprint = key(spec, own or (module.__file__ and file_digest(Path(module.__file__))))
        self.tolerance = getattr(found, "tolerance", None)
        self.may_change = not own  # the weights that it loads are no part of its source
        if hasattr(found, "say"):
            self.say = found.say

    @property
    def details(self) -> dict[str, Any]:
        return getattr(self.scorer, "details", {})

    def score(self, media: Media, prompts: Sequence[Prompt]) -> Sequence[Score]:
        return self.scorer.score(media, prompts)


def _import(place: str) -> Any:
    file = Path(place).absolute() if place.endswith(".py") else None
    for folder in map(str, filter(None, (Path.cwd(), file and file.parent))):
        sys.path[:] = [folder, *(other for other in sys.path if other != folder)]
    try:
        return _import_file(file) if file else import_module(place)
    except ImportError as error:
        raise InputError(
            f"Cannot import {place}: {first_line(error)}. Check the name and what is installed; "
            "for a model on a server, add --endpoint."
        ) from error


def _import_file(file: Path) -> Any:
    """Under a name of its own, since another model.py may already be imported."""
    if not file.is_file() or not (spec := spec_from_file_location(f"scorer_{key(str(file))}", file)) or not spec.loader:
        raise ImportError("no such file")
    sys.modules[spec.name] = module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _made_by(factory: Any, spec: str) -> Any:
    try:
        inspect.signature(factory).bind()
    except TypeError:
        raise InputError(f"{spec} needs arguments. Name a scorer, or what makes one without any.") from None
    return factory()
