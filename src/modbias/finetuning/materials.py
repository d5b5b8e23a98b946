"""The data of a training run, read and checked."""

from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from modbias.data.dataset import Dataset
from modbias.data.items import Skipped
from modbias.data.media import Shape
from modbias.data.sampling import Sample, draw_samples
from modbias.errors import InputError
from modbias.finetuning.encoding import Source, Watch
from modbias.finetuning.examples import Writer, choose_objectives, serves
from modbias.finetuning.record import MEDIA, DataRecord
from modbias.finetuning.settings import Settings
from modbias.finetuning.splitting import Split, split
from modbias.storage import Store, key
from modbias.training.crew import Crew


@dataclass(frozen=True)
class Materials:
    split: Split
    writer: Writer
    record: DataRecord
    skipped: list[Skipped]

    @property
    def sources(self) -> list[Source]:
        """All that is to be encoded."""
        train, validation = self.split.train, self.split.validation
        greyed = validation + (train if self.writer.settings.mix == "conflict" else [])
        shapes = [sample.shape for sample in greyed if "answering" in self.writer.objectives]
        return [*train, *validation, *shapes]


def gather_materials(dataset: Dataset, settings: Settings, folder: Path, crew: Crew, watch: Watch) -> Materials:
    """Only the main process checks the media. Items cannot be sent to the others, which read the data themselves."""
    facts, skipped = crew.on_main(lambda: _check_media(dataset, settings, folder, watch))
    readable = [Sample(item, *facts[item.id]) for item in dataset.items if item.id in facts]
    objectives = choose_objectives(readable, settings)
    samples = [sample for sample in readable if serves(sample, objectives)]
    lacking = "label" if "answering" in objectives else "caption"
    skipped += [Skipped(item=s.id, reason=f"it has no {lacking}") for s in readable if not serves(s, objectives)]
    parts = split(samples, settings)
    described = (key(s.item.model_dump(exclude={"media"}), s.digest, dataset.captions.get(s.id)) for s in samples)
    record = DataRecord(
        name=dataset.name,
        fingerprint=key(sorted(described)),
        train=len(parts.train),
        validation=len(parts.validation),
        skipped=len(skipped),
    )
    return Materials(parts, Writer(parts.train, dataset.captions, objectives, settings), record, skipped)


def _check_media(
    dataset: Dataset, settings: Settings, folder: Path, watch: Watch
) -> tuple[dict[str, tuple[str, Shape, str]], list[Skipped]]:
    skipped = list(dataset.skipped)
    wanted = min(settings.limit or len(dataset.items), len(dataset.items))
    with closing(Store(folder / MEDIA)) as seen:
        drawn = islice(draw_samples(dataset.items, settings.viewer, settings.seed, skipped, seen), wanted)
        facts = {s.id: (s.content, s.shape, s.digest) for s in watch(drawn, wanted, "Checking media")}
    if not facts:
        raise InputError(
            f"No item of {dataset.path} can be used (item {skipped[0].item!r}: {skipped[0].reason}). Each needs "
            "a label or a caption, and a readable media path, absolute or relative to the manifest or to --media-dir."
        )
    return facts, skipped
