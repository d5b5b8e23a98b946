"""Encoding each item's media once, and keeping it on disk."""

import shutil
from collections.abc import Sequence
from functools import lru_cache

from modbias.data.media.decoding import UnreadableMedia
from modbias.data.media.frames import Media, MediaLoader, Shape
from modbias.data.sampling import ProgressFn, Sample, reload_media
from modbias.models.hf.chat import Inputs
from modbias.models.hf.engines import Runner
from modbias.models.hf.faults import SMALLER_INPUT, explain_out_of_memory
from modbias.models.hf.features import FeatureCache, VisionFeatures, extract_features
from modbias.models.prompts import Prompt
from modbias.utils.errors import InputError, RequestFailed
from modbias.utils.storage import key

MediaSource = Sample | Shape  # an item's media, or grey of a shape

ANY_PROMPT = Prompt("", "A", None, ())
GIGABYTE = 10**9


class EncodingCache:
    """For each media, its sight and the prompt's start. The start lies apart, since only it depends on the wording."""

    def __init__(self, runner: Runner, feature_cache: FeatureCache, media_loader: MediaLoader) -> None:
        self.runner, self.feature_cache, self.media_loader = runner, feature_cache, media_loader

    def fill(self, sources: Sequence[MediaSource], first: int, track: ProgressFn) -> None:
        """Processes start at different places. Where they share a disk, each finds the others' part done."""
        distinct = list({_digest(source): source for source in sources}.values())
        missing = [each for each in distinct[first:] + distinct[:first] if not self._is_stored(each)]
        for done, source in enumerate(track(missing, len(missing), "Encoding")):
            if not self._is_stored(source):
                self._encode(source)
            if not done:
                self._require_space(source, missing)

    def get(self, source: MediaSource) -> tuple[VisionFeatures, Inputs]:
        features, start = map(self.feature_cache.get, self._names(source))
        if features is None or start is None:
            raise InputError(
                f"Files in {self.feature_cache.folder} were damaged or removed. Delete it, and run the command again."
            )
        return VisionFeatures(**features), start

    def show(self, source: MediaSource) -> Media:
        if isinstance(source, Shape):
            return Media.grey(source)
        try:
            return reload_media(source, self.media_loader)
        except UnreadableMedia:
            raise InputError(
                f"The media of item {source.id!r:.80} changed during the run. Run the command again."
            ) from None

    @explain_out_of_memory("encode the media", SMALLER_INPUT)
    def _encode(self, source: MediaSource) -> None:
        features, start = self._names(source)
        try:
            shared_prefix = self.runner.shared_prefix(self.show(source), [ANY_PROMPT])
        except RequestFailed as error:
            what = source if isinstance(source, Shape) else f"item {source.id!r:.80}"
            raise InputError(f"Cannot train on {what}: {error}. Remove it, or lower --frames.") from None
        if not self.feature_cache.path(features).exists():
            self.feature_cache[features] = vars(
                extract_features(self.runner.model, self.runner.placed(shared_prefix.inputs))
            )
        self.feature_cache[start] = shared_prefix.without_pixels

    def _names(self, source: MediaSource) -> tuple[str, str]:
        return _digest(source), key(_digest(source), self.runner.chat.lead, self.runner.chat.template)

    def _is_stored(self, source: MediaSource) -> bool:
        return all(self.feature_cache.path(name).exists() for name in self._names(source))

    def _require_space(self, typical: MediaSource, sources: Sequence[MediaSource]) -> None:
        left = sum(not self.feature_cache.path(_digest(source)).exists() for source in sources)
        needed = left * self.feature_cache.path(_digest(typical)).stat().st_size
        if needed > (free := shutil.disk_usage(self.feature_cache.folder).free):
            raise InputError(
                f"The vision features need about {needed / GIGABYTE:,.1f} GB, and {self.feature_cache.folder} has "
                f"{free / GIGABYTE:,.1f} GB free. Set MODBIAS_CACHE to a larger disk, or give --limit."
            )


def _digest(source: MediaSource) -> str:
    return _grey_digest(source) if isinstance(source, Shape) else source.digest


@lru_cache(maxsize=4096)
def _grey_digest(shape: Shape) -> str:
    return Media.grey(shape).digest()
