"""modbias conflicts."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from scipy.cluster.hierarchy import DisjointSet

from modbias.conflict_data import folder as set_folder
from modbias.conflict_data.config import ConflictsConfig, ConflictsOptions
from modbias.conflict_data.folder import (
    ConflictFolder,
    ConflictRecord,
    Row,
    SplitCounts,
    TeacherCounts,
    clear,
    copy_media,
    write_split,
)
from modbias.conflict_data.pairs import Conflict, PairBuilder
from modbias.conflict_data.result import ConflictSet, data_card
from modbias.conflict_data.teacher import Assignment, Teacher, TeacherOutput
from modbias.data.dataset import Dataset, read_dataset
from modbias.data.formats import conflict_sets
from modbias.data.sampling import ProgressFn, Sample, readable_samples
from modbias.data.splits import group_by, split_groups
from modbias.evaluation.trials import answers_by_type, conflicting_side, option_pool, require_rival_labels
from modbias.models.auto import ModelSpec, resolve_model
from modbias.models.hf.text_encoder import lazy_encoder
from modbias.reporting.terminal import announce, announce_skipped, progress_bar
from modbias.utils.config import command
from modbias.utils.errors import InputError
from modbias.utils.redaction import shareable
from modbias.utils.stats import Embed
from modbias.utils.storage import Store, key, seeded, write_atomically

Answers = dict[str | None, list[str]]
Lessons = Mapping[str, tuple[Assignment, TeacherOutput]]  # by item id

TEACHER = "teacher"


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
    record = ConflictRecord(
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


def split_by_group(samples: Sequence[Sample], shares: Mapping[str, float], seed: int) -> dict[str, list[Sample]]:
    """Split so that no group and no media is in two splits. Large groups are dealt first, to fit the shares closely."""
    linked = DisjointSet(name for sample in samples for name in (sample.source, sample.digest))
    for sample in samples:
        linked.merge(sample.source, sample.digest)
    groups = [[sample.id for sample in group] for group in group_by(samples, lambda each: linked[each.source]).values()]
    if len(groups) < len(shares):
        raise InputError(
            f"The items form too few groups ({len(groups)}) for {len(shares)} splits. "
            "Add other groups, or make one split with --validation 0 --test 1."
        )
    groups.sort(key=lambda ids: (-len(ids), seeded(seed, "split", min(ids)).random()))
    splits = split_groups(groups, {name: share * len(samples) for name, share in shares.items()})
    places = {item: name for name, ids in splits.items() for item in ids}
    return {name: [sample for sample in samples if places[sample.id] == name] for name in shares}


def take_lessons(
    samples: Sequence[Sample],
    answers: Answers,
    settings: ConflictsConfig,
    teach: Callable[[Sequence[Assignment]], Iterator[TeacherOutput]],
    track: ProgressFn,
) -> Lessons:
    assignments = [
        Assignment(sample, sample.item.question or settings.question, conflicting_side(sample, pool, random).label)
        for sample in samples
        if sample.item.takes_conflict
        for pool, random in [(option_pool(sample.item, answers), seeded(settings.seed, TEACHER, sample.id))]
    ]
    taught = list(track(teach(assignments), len(assignments), "Teaching"))
    return {each.sample.id: (each, result) for each, result in zip(assignments, taught, strict=True)}


def count_lessons(lessons: Lessons) -> TeacherCounts:
    dropped: dict[str, Counter[str]] = defaultdict(Counter)
    for _, taught in lessons.values():
        for name, reason in taught.dropped.items():
            dropped[name][reason] += 1
    kept = Counter(name for _, taught in lessons.values() for name in taught.texts)
    return TeacherCounts(kept=kept, dropped={name: dict(reasons) for name, reasons in dropped.items()})


def write_splits(
    folder: Path,
    splits: Mapping[str, list[Sample]],
    answers: Answers,
    lessons: Lessons,
    settings: ConflictsConfig,
    embed: Embed,
    track: ProgressFn,
) -> dict[str, SplitCounts]:
    written = {text for _, taught in lessons.values() for text in taught.texts.values()}

    def rows(split: str, samples: list[Sample]) -> Iterator[Row]:
        pair_builder = PairBuilder(samples, answers, settings, embed)
        for sample in track(samples, len(samples), f"Writing {split}"):
            assignment, taught = lessons.get(sample.id, (None, TeacherOutput()))
            false, media = taught.texts.get("conflict_caption"), copy_media(folder, sample)
            more = (
                {TEACHER: Conflict(str(sample.item.caption), false, assignment.rival)} if assignment and false else {}
            )
            for pair in pair_builder.pairs(sample, seeded(settings.seed, "pairs", sample.id), more):
                yield pair.contents | {
                    "media": media,
                    "reasoning": taught.texts.get("reasoning") if pair.conflict_difficulty in more else None,
                    "model_labelled": not written.isdisjoint((pair.caption, pair.conflict_caption)),
                    "source_item": sample.id,
                }

    clear(folder)
    return {
        split: SplitCounts(
            items=len(samples),
            groups=len({sample.source for sample in samples}),
            pairs=write_split(folder, split, rows(split, [_captioned(sample, lessons) for sample in samples])),
        )
        for split, samples in splits.items()
    }


def _captioned(sample: Sample, lessons: Lessons) -> Sample:
    if sample.id not in lessons or not (caption := lessons[sample.id][1].texts.get("caption")):
        return sample
    return replace(sample, item=sample.item.model_copy(update={"caption": caption}))
