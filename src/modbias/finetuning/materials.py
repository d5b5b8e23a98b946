"""The data of a training run, read and checked."""

from contextlib import closing
from dataclasses import dataclass
from itertools import islice

from filelock import FileLock

from modbias.data.dataset import Dataset
from modbias.data.items import Skipped
from modbias.data.media import Shape
from modbias.data.sampling import Sample, draw_samples
from modbias.errors import InputError
from modbias.finetuning.encoding import Source, Watch
from modbias.finetuning.examples import Writer, choose_objectives, serves
from modbias.finetuning.record import DataRecord
from modbias.finetuning.settings import Settings
from modbias.finetuning.splitting import Split, split
from modbias.storage import Store, cache_folder, key
from modbias.training.crew import Crew

SPARE = "its group is held out, and validation does not need it; --validation 0 trains on every group"


@dataclass(frozen=True)
class Materials:
    split: Split
    writer: Writer
    examiner: Writer  # of the held-out items
    record: DataRecord
    skipped: list[Skipped]

    @property
    def sources(self) -> list[Source]:
        """All that is to be encoded."""
        train, validation = self.split.train, self.split.validation
        greyed = self.split.examined + (train if self.writer.settings.mix == "conflict" else [])
        shapes = [sample.shape for sample in greyed if "answering" in self.writer.objectives]
        return [*train, *validation, *shapes]


def gather_materials(dataset: Dataset, settings: Settings, crew: Crew, watch: Watch) -> Materials:
    """Only the main process checks the media. Items cannot be sent to the others, which read the data themselves."""
    facts, skipped = crew.on_main(lambda: _check_media(dataset, settings, watch))
    readable = [Sample(item, *facts[item.id]) for item in dataset.items if item.id in facts]
    objectives = choose_objectives(readable, settings)
    samples = [sample for sample in readable if serves(sample, objectives)]
    lacking = "label" if "answering" in objectives else "caption"
    skipped += [Skipped(item=s.id, reason=f"it has no {lacking}") for s in readable if not serves(s, objectives)]
    parts = split(samples, settings)
    skipped += [Skipped(item=s.id, reason=SPARE) for s in parts.spare]
    writer = Writer(parts.train, dataset.captions, objectives, settings)
    if "answering" in objectives and len(writer.classified) == 1:
        raise InputError(
            f"Every item without a question that would be trained on has the label {next(iter(writer.classified))!r}, "
            "so nothing can conflict. Add items of another label, train for longer, or give --validation 0."
        )
    described = (key(s.item.model_dump(exclude={"media"}), s.digest, dataset.captions.get(s.id)) for s in samples)
    record = DataRecord(
        name=dataset.name,
        fingerprint=key(sorted(described)),
        train=len(parts.train),
        validation=len(parts.validation),
        skipped=len(skipped),
    )
    return Materials(
        parts, writer, Writer(parts.train + parts.validation, dataset.captions, objectives, settings), record, skipped
    )


def _check_media(
    dataset: Dataset, settings: Settings, watch: Watch
) -> tuple[dict[str, tuple[str, Shape, str]], list[Skipped]]:
    skipped = list(dataset.skipped)
    wanted = min(settings.limit or len(dataset.items), len(dataset.items))
    (folder := cache_folder() / "media" / key(str(dataset.path.absolute()))).mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"), closing(Store(folder / "media.sqlite")) as seen:
        drawn = islice(draw_samples(dataset.items, settings.viewer, settings.seed, skipped, seen), wanted)
        facts = {s.id: (s.content, s.shape, s.digest) for s in watch(drawn, wanted, "Checking media")}
    if not facts:
        raise InputError(
            f"No item of {dataset.path} can be used (item {skipped[0].item!r}: {skipped[0].reason}). Each needs "
            "a label or a caption, and a readable media path, absolute or relative to the manifest or to --media-dir."
        )
    return facts, skipped
