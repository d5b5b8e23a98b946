"""Everything that the runs on one DATA folder share: questions, features, hints and photos."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import torch

from modbias.data.benchmarks.files import check_media_dir
from modbias.data.sampling import ProgressFn
from modbias.models.config import SIGLIP
from modbias.utils.errors import InputError
from modbias.utils.stats import Singles
from modbias.utils.storage import key
from modbias.vqa.config import SharedConfig
from modbias.vqa.data.corpus import PARTS, Corpus
from modbias.vqa.data.hints import hints_from_files, hints_from_objects
from modbias.vqa.data.photos import find_objects, find_photos
from modbias.vqa.data.records import VqaQuestion
from modbias.vqa.features.bottom_up import stamp
from modbias.vqa.features.sources import Features, choose_encoder, feature_files, from_files, from_photos
from modbias.vqa.folder import VqaDataRecord

EXAMPLES = 9


@dataclass(frozen=True)
class VqaData:
    corpus: Corpus
    features: Features
    photos: dict[str, list[Path]]  # by image
    hints: dict[str, Singles]  # by question
    record: VqaDataRecord

    @cached_property
    def examples(self) -> list[VqaQuestion]:
        """The test questions that reports picture: the same for every run, and those with hints first."""
        boxed = (each for each in self.corpus.test if self.features.regions[each.image].boxes.any())
        pictured = [question for question in boxed if question.image in self.photos]
        return sorted(pictured, key=lambda question: (question.id not in self.hints, key(question.id)))[:EXAMPLES]


def check_sources(settings: SharedConfig, backbones: set[str]) -> None:
    """Refuse options that clash or name missing files, before any data is read."""
    if settings.lxmert and "lxmert" not in backbones:
        raise InputError("--lxmert goes with --backbone lxmert. Add that, or leave it out.")
    if settings.glove and backbones == {"lxmert"}:
        raise InputError("LXMERT has word pieces of its own. Leave --glove out.")
    for option, paths in {"features": settings.features, "hints": settings.hints, "glove": [settings.glove]}.items():
        for path in paths:
            if path and not (path.exists() if option == "features" else path.is_file()):
                raise InputError(f"--{option} {path} is not a file. Check the path.")
    check_media_dir(settings.media_dir, "photos")
    if settings.features and settings.vision:
        raise InputError("--features and --vision are two sources of the same thing. Give one.")
    for path in settings.features:
        if not feature_files([path]):
            raise InputError(f"--features {path} holds no bottom-up features. Give .tsv, .h5 or .hdf5 files.")


def prepare_data(corpus: Corpus, settings: SharedConfig, device: torch.device, track: ProgressFn) -> VqaData:
    """Find the questions' photos, features and hints. Features come from files if there are any, else from photos."""
    places = [settings.media_dir, *corpus.places] if settings.media_dir else corpus.places
    photos = find_photos(places)
    objects = {} if settings.hints else find_objects(places)
    images = list(dict.fromkeys(question.image for question in corpus.questions))
    searched = [] if settings.vision else corpus.places
    if files := feature_files(settings.features or searched):
        features = from_files(files, images, track)
    elif settings.hints:  # both have 36 regions, so nothing later would notice
        raise InputError(
            "Hint files score a detector's boxes, and photos are cut into a grid instead. "
            "Give the --features that the hints were made for, or leave --hints out."
        )
    else:
        encoder = choose_encoder(settings.vision or corpus.vision or SIGLIP, device)
        features = from_photos(photos, images, encoder, track)
    boxes = {image: regions.boxes for image, regions in features.regions.items()}
    hints_from: Literal["files", "boxes"] | None
    if settings.hints:
        hints, hints_from = hints_from_files(settings.hints, corpus.questions, boxes), "files"
    else:
        hints = hints_from_objects(objects, corpus.questions, boxes)
        hints_from = "boxes" if hints else None
    record = VqaDataRecord(
        name=corpus.name,
        shift=corpus.shift,
        split_here=corpus.split_here,
        sizes={part: len(getattr(corpus, part)) for part in PARTS},
        vision=features.vision,
        hints_from=hints_from,
        hinted_in_test=sum(question.id in hints for question in corpus.test),
        fingerprints={
            "questions": corpus.fingerprint,
            "features": features.fingerprint,
            "hints": key({name: scores.tobytes() for name, scores in hints.items()}),
            "glove": stamp(settings.glove) if settings.glove else None,
        },
    )
    return VqaData(corpus, features, photos, hints, record)
