"""modbias conflicts."""

import shlex
import shutil
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from modbias.conflict_data import folder as set_folder
from modbias.conflict_data.building import Lessons, count_lessons, split_by_group, take_lessons, write_splits
from modbias.conflict_data.card import data_card, set_report
from modbias.conflict_data.config import ConflictsConfig, ConflictsOptions
from modbias.conflict_data.folder import ConflictFolder, Record
from modbias.conflict_data.teacher import Teacher
from modbias.data.dataset import Dataset, read_dataset
from modbias.data.formats import conflict_sets
from modbias.data.sampling import readable_samples
from modbias.evaluation.trials import answers_by_type, require_rival_labels
from modbias.models.auto import ModelSpec, resolve_model
from modbias.models.hf.text_encoder import lazy_encoder
from modbias.reporting.result import Result
from modbias.reporting.tables import TextReport
from modbias.reporting.terminal import announce, announce_skipped, progress_bar
from modbias.utils.config import as_flags, command
from modbias.utils.errors import InputError
from modbias.utils.redaction import shareable
from modbias.utils.storage import Store, key, write_atomically


@dataclass(frozen=True, repr=False)
class ConflictSet(Result):
    """A conflict data set's folder. `audit` and `train` take this, or its path, as `data`."""

    folder: Path
    record: set_folder.Record

    @classmethod
    def open(cls, folder: str | Path) -> "ConflictSet":
        return cls(Path(folder), ConflictFolder(Path(folder)).read_record())

    def __fspath__(self) -> str:
        return str(self.folder)

    def _footer(self) -> str:
        uses = {"test": ["audit", str(self.folder)], "train": ["train", str(self.folder), "--out", "fixed"]}
        flags = as_flags(self.record.settings.changed("frames", "layout", "full_resolution"))
        steps = [
            f"Next: {shlex.join(['modbias', *uses[split], *flags])}" for split in uses if split in self.record.splits
        ]
        return "\n".join([f"Data card: {self.folder / set_folder.CARD}", *steps])

    def _describe(self) -> TextReport:
        return set_report(self.record)


@command(ConflictsOptions)
def conflicts(options: ConflictsOptions) -> ConflictSet:
    """Turn any data that `audit` reads into matching, conflicting, irrelevant and complementary pairs.

    The same call resumes a killed run, and reopens a finished one. Wrong input raises `InputError`.
    """
    data, folder, settings = options.data, options.out, options.narrow(ConflictsConfig)
    is_set = conflict_sets.is_one(data)
    dataset = None if is_set else read_dataset(data, settings.seed, settings.column, settings.media_dir, settings.task)
    if not dataset or any(item.pair_kind == "conflicting" for item in dataset.items):
        raise InputError("The data holds conflicting pairs already. Give the data that they were made from.")
    has_teacher = options.changed("teacher", "endpoint", "api_key_env", "max_tokens", "extra_body")
    choice = resolve_model(options.teacher, None, options) if has_teacher else None
    with ConflictFolder(folder).claim():
        (folder / set_folder.WORK).mkdir(exist_ok=True)
        _build(folder, dataset, settings, choice, options.concurrency if options.endpoint else 1, options.progress)
        shutil.rmtree(folder / set_folder.WORK)
        return ConflictSet.open(folder)


def _build(
    folder: Path, dataset: Dataset, settings: ConflictsConfig, teacher: ModelSpec | None, at_once: int, progress: bool
) -> None:
    track, work = partial(progress_bar, visible=progress), folder / set_folder.WORK
    samples, skipped = readable_samples(
        dataset, settings.media_loader, settings.seed, settings.limit, work / "media", track
    )
    record = Record(
        settings=replace(settings, media_dir=None, encoder=shareable(settings.encoder)),
        source=dataset.name,
        fingerprint=key([(sample.item.contents, sample.content) for sample in samples]),
        teacher=teacher and shareable(teacher.name),
        numbered_labels=dataset.numbered_labels,
        skipped=[each.item for each in skipped],
    )
    if (folder / conflict_sets.RECORD).exists():
        ConflictFolder(folder).require_same_work(record)
        return
    announce_skipped(skipped, progress)
    answers = answers_by_type(dataset.items)
    require_rival_labels(answers.get(None, ()), "item without a question")
    splits = split_by_group(samples, settings.shares, settings.seed)
    embed = lazy_encoder(settings.encoder, settings.device)
    lessons: Lessons = {}
    if teacher:
        announce(f"Loading {teacher.name}", progress and teacher.loads_weights)
        if not (model := teacher.load()).can_generate:
            raise InputError("A teacher must answer in words. Give --teacher a model's name or folder, or --endpoint.")
        with closing(Store(work / set_folder.TEACHER_STORE)) as store:
            teach = partial(Teacher(model, store, settings.media_loader).teach_all, at_once=at_once)
            lessons = take_lessons(samples, answers, settings, teach, track)
    counts = write_splits(folder, splits, answers, lessons, settings, embed, track)
    record = record.model_copy(update={"splits": counts, "teaching": teacher and count_lessons(lessons)})
    write_atomically(folder / set_folder.CARD, data_card(record))
    ConflictFolder(folder).write_record(record)
