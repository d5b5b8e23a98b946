"""`modbias conflicts`: split the items, ask the teacher if there is one, and write each item's pairs."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from scipy.cluster.hierarchy import DisjointSet

from modbias.conflict_data.attacked import attacked_pairs
from modbias.conflict_data.config import ConflictsConfig, ConflictsOptions
from modbias.conflict_data.folder import CARD, WORK, ConflictFolder, ConflictRecord
from modbias.conflict_data.pairs import PairBuilder
from modbias.conflict_data.result import ConflictSet, data_card
from modbias.conflict_data.teacher import count_texts, run_teacher
from modbias.data.dataset import Dataset, read_dataset
from modbias.data.formats import conflict_sets
from modbias.data.sampling import Sample, readable_samples
from modbias.data.splits import group_by, split_groups
from modbias.evaluation.rivals import Rivals
from modbias.evaluation.trials import require_rival_labels
from modbias.models.auto import ModelSpec, resolve_model
from modbias.models.hf.text_encoder import lazy_encoder
from modbias.reporting.terminal import announce_notes, announce_skipped, progress_bar
from modbias.utils.config import command
from modbias.utils.errors import InputError
from modbias.utils.redaction import redact_model_path
from modbias.utils.storage import key, seeded, write_atomically


@command(ConflictsOptions)
def conflicts(options: ConflictsOptions) -> ConflictSet:
    """Turn any data that `audit` reads into matching, conflicting, irrelevant and complementary pairs.

    The same call resumes a killed run, and reopens a finished one. Wrong input raises `InputError`.
    """
    data, folder, dataset = options.data, ConflictFolder(options.out), None
    if not conflict_sets.is_conflict_set(data):
        dataset = read_dataset(data, options, to_train=True)
        announce_notes(dataset.notes, options.progress)
    if not dataset or any(item.pair_kind == "conflicting" for item in dataset.items):
        raise InputError("The data holds conflicting pairs already. Give the data that they were made from.")
    has_teacher = options.changed("teacher", "endpoint", "api_key_env", "max_tokens", "extra_body")
    teacher = resolve_model(options.teacher, None, options) if has_teacher else None
    with folder.claim():
        (folder / WORK).mkdir(exist_ok=True)
        _build(folder, dataset, options, teacher)
        shutil.rmtree(folder / WORK)
        return ConflictSet.open(folder.path)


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


def _build(folder: ConflictFolder, dataset: Dataset, options: ConflictsOptions, teacher: ModelSpec | None) -> None:
    track, store = partial(progress_bar, visible=options.progress), folder / WORK / "media"
    samples, skipped = readable_samples(dataset, options, store, track)
    record = ConflictRecord(
        settings=replace(options.narrow(ConflictsConfig), media_dir=None, encoder=redact_model_path(options.encoder)),
        source=dataset.name,
        fingerprint=key([(sample.item.contents, sample.content) for sample in samples]),
        teacher=redact_model_path(teacher.name) if teacher else None,
        numbered_labels=dataset.numbered_labels,
        skipped=[each.item for each in skipped],
    )
    if (folder / conflict_sets.RECORD).exists():
        return folder.require_same_work(record)
    announce_skipped(skipped, options.progress)
    rivals = Rivals(dataset.items, options.choices)
    require_rival_labels(rivals.topics, "item without a question")
    splits = split_by_group(samples, options.shares, options.seed)
    outputs = run_teacher(teacher, samples, rivals, options, track) if teacher else {}
    generated = {text for output in outputs.values() for text in output.texts.values()}
    embed = lazy_encoder(options.encoder, options.device)

    def rows(split: str) -> Iterator[dict[str, Any]]:
        members = [outputs[sample.id].sample if sample.id in outputs else sample for sample in splits[split]]
        builder = PairBuilder(members, rivals, options, embed)
        for sample in track(members, len(members), f"Writing {split}"):
            media, output = folder.copy_media(sample.item.media, sample.whole), outputs.get(sample.id)
            more = output.conflicts if output else {}
            pairs = list(builder.pairs(sample, seeded(options.seed, "pairs", sample.id), more))
            if conflict := next((pair for pair in pairs if pair.takes_conflict), None):
                pairs += attacked_pairs(sample, conflict, options)
            for pair in pairs:
                yield pair.contents | {
                    **(media if pair.media == sample.item.media else folder.copy_media(pair.media)),
                    "reasoning": output.texts.get("reasoning") if output and pair.conflict_difficulty in more else None,
                    "model_labelled": not generated.isdisjoint((pair.caption, pair.conflict_caption)),
                    "source_item": sample.id,
                }

    folder.clear()
    counts = {split: folder.write_split(split, members, rows(split)) for split, members in splits.items()}
    record = record.model_copy(update={"splits": counts, "teaching": count_texts(outputs) if teacher else None})
    write_atomically(folder / CARD, data_card(record))
    folder.write_record(record)
