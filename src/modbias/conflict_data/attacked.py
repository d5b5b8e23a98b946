"""Pairs that carry an audit's attacks."""

import io
from collections.abc import Iterator
from contextlib import suppress

from PIL import Image
from pydantic import ValidationError

from modbias.conflict_data.config import ConflictsConfig
from modbias.data.items import Embedded, Item, MediaFile, Several
from modbias.data.media.decoding import UnreadableMedia
from modbias.data.sampling import Sample, media_ref
from modbias.evaluation.attacks import AttackContext, LeftOut, find_attacks
from modbias.evaluation.cases import Case
from modbias.evaluation.config import PRINTED
from modbias.evaluation.trials import Side, Trial

NO_CONFLICT = dict.fromkeys(("conflict_caption", "conflict_label", "conflict_difficulty"))


def attacked_pairs(sample: Sample, conflict: Item, config: ConflictsConfig) -> Iterator[Item]:
    """Yield a pair for each attack that the item can take, with the question and the rival of one of its conflicts."""
    own = Side(sample, str(conflict.caption), conflict.label)
    other = Side(sample, str(conflict.conflict_caption), str(conflict.conflict_label))
    trial = Trial(own, other, str(conflict.question), conflict.options or (), linked_set=0)
    for name, attack in find_attacks(config.attack).items():
        with suppress(LeftOut, UnreadableMedia, ValidationError):  # a text may grow past the limit on length
            if not (cases := {case.name: case for case in attack.cases(trial, AttackContext(config))}):
                continue
            wrong, twin = cases[attack.wrong], cases.get(str(attack.twin))
            if wrong.caption:
                caption = twin.caption.caption if twin and twin.caption else own.caption
                fields = {"caption": caption, "conflict_caption": wrong.caption.caption, "conflict_difficulty": name}
                yield Item(**dict(conflict) | fields | {"id": f"{sample.id}/conflicting/{name}"})
            else:
                shown = {"media": _as_shown(wrong, config), "pair_kind": PRINTED}
                yield Item(**dict(conflict) | NO_CONFLICT | shown | {"id": f"{sample.id}/{name}"})


def _as_shown(case: Case, config: ConflictsConfig) -> MediaFile:
    """Return the pictures that an audit would show, as files."""
    media = media_ref(case.media.sample, config.media_loader).then(*case.transforms)
    files = tuple(map(_as_file, media.show(media.decode()).images))
    return files[0] if len(files) == 1 else Several(files)


def _as_file(image: Image.Image) -> Embedded:
    file = io.BytesIO()
    image.save(file, "PNG")
    return Embedded("printed.png", file.getvalue)
