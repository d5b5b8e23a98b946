"""What the starting model says before training: labels for data without any, and descriptions. All of it is cached."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import partial
from typing import TypeVar

from filelock import FileLock

from modbias.data.config import DataConfig
from modbias.data.items import Skipped
from modbias.data.media.transforms import MediaRef
from modbias.data.sampling import ProgressFn, Sample, media_ref
from modbias.data.splits import group_by
from modbias.evaluation.config import AuditConfig
from modbias.evaluation.distributed import run_shared
from modbias.evaluation.truth import Sampled, labelled_by_model
from modbias.finetuning.attacks import DESCRIBE_FULLY, description_requests
from modbias.finetuning.config import ATTACKS, TrainConfig
from modbias.finetuning.data import OwnReplies, PreparedData
from modbias.models.base import Model, Request, Response
from modbias.models.cache import ResponseCache
from modbias.models.hf.loading import find_checkpoint
from modbias.models.prompts import DESCRIBE, write_prompt
from modbias.training.distributed import DistributedContext
from modbias.utils.environment import cache_folder
from modbias.utils.storage import Store, key

T = TypeVar("T")


class Asker:
    """Asks a model about samples, and keeps its responses in `store`."""

    def __init__(self, model: Model, store: Store, config: TrainConfig, track: ProgressFn) -> None:
        self.model, self.store, self.config, self.track = model, store, config, track
        self.cache, self.clips = ResponseCache(store, model.fingerprint), dict[str, MediaRef]()

    def media(self, sample: Sample) -> MediaRef:
        """Return one reference for equal pixels, so that they are decoded once."""
        return self.clips.setdefault(sample.digest, media_ref(sample, self.config.media_loader))

    def ask(self, requests: Iterable[Request], title: str) -> Callable[[Request], Response]:
        """Ask what is not stored, and return a function that gives each response."""
        by_clip = group_by(requests, lambda request: request.media.digest).values()
        ordered = (request for alike in self.track(by_clip, len(by_clip), title) for request in alike)
        for _ in self.cache.fill(self.model, ordered):
            pass
        return self.cache.get


def with_model(
    name: str, data: PreparedData, distributed: DistributedContext, track: ProgressFn, work: Callable[[Asker], T]
) -> T:
    """Load a model as an audit would, for some work. Under a launcher all processes help, and all get the result."""
    config = data.config

    def load() -> Model:
        return distributed.sharded(find_checkpoint(name, config)).load(keep_features=True)

    def ask(model: Model) -> T:
        folder = cache_folder() / "replies" / key(model.fingerprint, str(data.dataset.path.absolute()))
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock"), closing(Store(folder / "replies.sqlite")) as store:
            return work(Asker(model, store, config, track))

    if distributed.size > 1 and not distributed.shards:
        return run_shared(lambda spread: ask(spread(load())), load)
    return distributed.on_main(partial(ask, load()))


def own_replies(asker: Asker, data: PreparedData) -> OwnReplies:
    """Ask for the labels that the data lacks, and for the descriptions that are replayed or compared."""
    config, split = asker.config, data.split
    labelled, skipped = _labelled(asker, data) if data.record.truth == "model" else ([], [])
    replayed = split.train if config.mix == ATTACKS else []
    asked = [(sample, text) for sample in replayed for text in description_requests(sample, config.seed)]
    asked += [(sample, text) for sample in split.validation for text in (DESCRIBE, DESCRIBE_FULLY[0])]
    requests = [Request(asker.media(sample), write_prompt(None, text, ())) for sample, text in asked]
    response, descriptions = asker.ask(requests, "Describing"), dict[str, dict[str, str]]()
    for (sample, text), request in zip(asked, requests, strict=True):
        if said := response(request).text:
            descriptions.setdefault(sample.digest, {})[text] = said
    fields = {sample.id: sample.item.model_dump(exclude={"media"}) for sample in labelled}
    return OwnReplies(fields, skipped, descriptions, asker.model.resolution(config))


def _labelled(asker: Asker, data: PreparedData) -> tuple[Sequence[Sample], list[Skipped]]:
    settings = AuditConfig(**asker.config.pick(*DataConfig.names()))
    sampled = Sampled(data.dataset, "model", data.split.train + data.split.validation, [])
    labelled, _ = labelled_by_model(sampled, asker.model, asker.store, settings, asker.track)
    return labelled.samples, labelled.skipped
