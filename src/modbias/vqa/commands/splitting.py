"""modbias vqa split, and modbias vqa generate."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from pydantic import Field

from modbias.data.benchmarks.files import check_media_dir
from modbias.utils.config import Config, UserPath
from modbias.utils.errors import InputError
from modbias.utils.folders import claim_folder
from modbias.utils.storage import write_atomically
from modbias.vqa.commands.result import SplitResult
from modbias.vqa.config import PIXELS
from modbias.vqa.data import shapes, shortcuts, splits
from modbias.vqa.data.corpus import PARTS, SPLIT, Corpus, Files, SplitRecord, read_split
from modbias.vqa.data.photos import find_objects
from modbias.vqa.data.records import write_questions
from modbias.vqa.report.tables import split_digest


class SplitSettings(Config, frozen=True):
    out: UserPath
    kind: Literal["changing-prior", "shortcuts"]
    seed: int
    share_photos: bool
    media_dir: UserPath | None


class GenerateSettings(Config, frozen=True):
    out: UserPath
    questions: int = Field(ge=20, le=200_000)
    strength: float = Field(ge=0, le=1)
    seed: int


def split(
    data: str | Path,
    *,
    out: str | Path,
    kind: str = "changing-prior",
    seed: int = 0,
    share_photos: bool = False,
    media_dir: str | Path | None = None,
) -> SplitResult:
    """Pool any VQA data, split it anew, and write a DATA folder for `train`."""
    settings = SplitSettings.checked(out=out, kind=kind, seed=seed, share_photos=share_photos, media_dir=media_dir)
    check_media_dir(settings.media_dir, "photos")
    if share_photos and kind == "shortcuts":
        raise InputError("--share-photos applies to a changing-prior split. Leave it out.")
    files = Files(data)
    questions, ood = files.pooled(), {}
    places = [settings.media_dir.resolve(), *files.places] if settings.media_dir else files.places
    if kind == "shortcuts":
        rest, test = splits.at_random(questions, shortcuts.TEST_SHARE * len(questions), settings.seed)
        ood = shortcuts.ood_sets(questions, test, find_objects(places))
    else:
        rest, test = splits.changing_prior(questions, settings.seed, share_photos)
    train, validation = splits.hold_out_validation(rest, settings.seed)
    corpus = Corpus(files.name, settings.kind, train, validation, test, places, ood, files.vision)
    return _write(settings.out, corpus, settings.seed, lambda: None)


def generate(*, out: str | Path, questions: int = 3000, strength: float = 0.9, seed: int = 0) -> SplitResult:
    """Draw a DATA folder of shapes, whose training questions have their usual answer with the chance `strength`."""
    settings = GenerateSettings.checked(out=out, questions=questions, strength=strength, seed=seed)
    parts = shapes.plan_scenes(settings.questions, settings.strength, settings.seed)
    train, validation, test = ([scene.question for scene in part] for part in parts)
    corpus = Corpus("shapes", "generated", train, validation, test, [], vision=PIXELS)
    scenes = [scene for part in parts for scene in part]
    return _write(settings.out, corpus, settings.seed, lambda: shapes.draw_scenes(settings.out, scenes, settings.seed))


def _write(folder: Path, corpus: Corpus, seed: int, write_pictures: Callable[[], None]) -> SplitResult:
    record = SplitRecord(
        shift=corpus.shift, seed=seed, fingerprint=corpus.fingerprint, places=corpus.places, vision=corpus.vision
    )
    if folder.resolve() in corpus.places:
        raise InputError(f"{folder} is the data that is being split. Give --out a new folder.")
    with claim_folder(folder, "split", (folder / SPLIT).is_file, lambda: False):
        if (earlier := read_split(folder)) and earlier.fingerprint != record.fingerprint:
            raise InputError(f"{folder} holds a different split. Give --out another folder, or delete that one.")
        write_atomically(folder / SPLIT, record.model_dump_json(indent=1))
        write_pictures()
        for part in PARTS:
            write_questions(folder, part, getattr(corpus, part), corpus.ood if part == "test" else {})
    return SplitResult(folder, split_digest(corpus))
