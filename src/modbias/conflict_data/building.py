"""From readable items to the files of a conflict data set."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from scipy.cluster.hierarchy import DisjointSet

from modbias.conflict_data.config import ConflictsConfig
from modbias.conflict_data.folder import Counts, Row, Teaching, clear, copy_media, write_split
from modbias.conflict_data.pairs import Conflict, PairBuilder
from modbias.conflict_data.teacher import Assignment, Taught
from modbias.data.sampling import ProgressFn, Sample
from modbias.data.splits import group_by, split_groups
from modbias.evaluation.trials import conflicting_side, option_pool
from modbias.utils.errors import InputError
from modbias.utils.stats import Embed
from modbias.utils.storage import seeded

Answers = dict[str | None, list[str]]
Lessons = Mapping[str, tuple[Assignment, Taught]]  # by item id

TEACHER = "teacher"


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
    teach: Callable[[Sequence[Assignment]], Iterator[Taught]],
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


def count_lessons(lessons: Lessons) -> Teaching:
    dropped: dict[str, Counter[str]] = defaultdict(Counter)
    for _, taught in lessons.values():
        for name, reason in taught.dropped.items():
            dropped[name][reason] += 1
    kept = Counter(name for _, taught in lessons.values() for name in taught.texts)
    return Teaching(kept=kept, dropped={name: dict(reasons) for name, reasons in dropped.items()})


def write_splits(
    folder: Path,
    splits: Mapping[str, list[Sample]],
    answers: Answers,
    lessons: Lessons,
    settings: ConflictsConfig,
    embed: Embed,
    track: ProgressFn,
) -> dict[str, Counts]:
    written = {text for _, taught in lessons.values() for text in taught.texts.values()}

    def rows(split: str, samples: list[Sample]) -> Iterator[Row]:
        pair_builder = PairBuilder(samples, answers, settings, embed)
        for sample in track(samples, len(samples), f"Writing {split}"):
            assignment, taught = lessons.get(sample.id, (None, Taught()))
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
        split: Counts(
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
