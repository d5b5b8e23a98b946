"""Encoding each item's media once, and keeping it on disk."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import lru_cache, partial
from typing import Any, NamedTuple

from modbias.data.media.decoding import UnreadableMedia
from modbias.data.media.frames import Media, MediaLoader, Shape
from modbias.data.media.printing import Printed
from modbias.data.sampling import ProgressFn, Sample, reload_media
from modbias.models.hf.chat import Inputs, without_pixels
from modbias.models.hf.faults import SMALLER_INPUT, explain_out_of_memory
from modbias.models.hf.feature_cache import BoundedCache, FeatureCache
from modbias.models.hf.features import VisionFeatures
from modbias.models.hf.fused import TokenizedExample
from modbias.models.hf.groups import Picture
from modbias.models.hf.model import TOKENS_PER_CLIP
from modbias.models.hf.onednn import fast_products
from modbias.models.hf.passes import EncodedExample
from modbias.models.hf.runner import Runner
from modbias.models.hf.runtime import one_thread_each
from modbias.models.prompts import Prompt
from modbias.utils.errors import InputError, RequestFailed
from modbias.utils.storage import key
from modbias.utils.threads import map_ahead, worker_count


class Overprinted(NamedTuple):
    """An item's media with words printed on it."""

    sample: Sample
    printed: Printed

    @property
    def id(self) -> str:
        return self.sample.id

    @property
    def digest(self) -> str:
        return key(self.sample.digest, vars(self.printed))


MediaSource = Sample | Overprinted | Shape  # a shape stands for grey

Question = tuple[MediaSource, Prompt, list[int]]  # with the tokens that are fed after the prompt

SHORTEN, REMOVE = "Shorten its texts", "Remove it, or lower --frames"
ANY_PROMPT = Prompt("", "A", None, ())


class EncodingCache:
    """Each media's vision features and, in a file apart since only it depends on wording, its prompts' prefix."""

    def __init__(self, runner: Runner, cache: FeatureCache, media_loader: MediaLoader) -> None:
        self.runner, self.cache, self.media_loader = runner, cache, media_loader
        self.of_audits = BoundedCache(*cache.source)

    def fill(self, sources: Sequence[MediaSource], first: int, track: ProgressFn) -> None:
        """Encode what is missing. Processes that share a disk each begin at another `first`, and so share the work."""
        distinct = list({media_digest(source): source for source in sources}.values())
        missing = [each for each in distinct[first:] + distinct[:first] if not self._is_stored(each)]
        for _ in track(self._filled(missing), len(missing), "Encoding"):
            pass

    def encode(self, questions: Iterable[Question]) -> list[EncodedExample]:
        """Tokenize examples. Those of equal media get the same features object, so that they share a prefix."""
        stored, encoded = {}, []
        for source, prompt, answer in questions:
            if (digest := media_digest(source)) not in stored:
                stored[digest] = self.get(source)
            features, prefix = stored[digest]
            (suffix,) = self.runner.chat.suffixes(Media.grey(_shape(source)), "", [prompt.text])
            tokens = prefix["input_ids"][0].tolist() + suffix
            with _naming(source, SHORTEN):
                self.runner.require_fit(len(tokens) + len(answer))
            encoded.append(EncodedExample(TokenizedExample(features, tokens, answer), prefix))
        return encoded

    def get(self, source: MediaSource) -> tuple[VisionFeatures, Inputs]:
        features, prefix = map(self.cache.get, self._keys(source))
        if features is None or prefix is None:
            folder = self.cache.folder
            raise InputError(f"Files in {folder} were damaged or removed. Delete it, and run the command again.")
        return VisionFeatures(**features), prefix

    def load_media(self, source: MediaSource) -> Media:
        if isinstance(source, Overprinted):
            return source.printed(self.load_media(source.sample))
        try:
            return Media.grey(source) if isinstance(source, Shape) else reload_media(source, self.media_loader)
        except UnreadableMedia:
            raise InputError(f"The media of {_name(source)} changed during the run. Run the command again.") from None

    def _filled(self, missing: list[MediaSource]) -> Iterator[None]:
        """Encode in batches, and yield for each source. For an accelerator, threads process the next batch."""
        size = max(1, self.runner.budget // TOKENS_PER_CLIP)
        each: Any = partial(map_ahead, ahead=size, workers=worker_count()) if size > 1 else map
        with one_thread_each() if size > 1 else nullcontext():
            prefixes = each(self._prefix, missing)
            for start in range(0, len(missing), size):
                batch = missing[start : start + size]
                self._store([(source, inputs) for source, inputs in zip(batch, prefixes, strict=False) if inputs])
                if not start:
                    self._require_space(batch[0], missing)
                yield from [None] * len(batch)

    def _prefix(self, source: MediaSource) -> Inputs | None:
        """What the processor makes of the media, or None if another process has stored that by now."""
        if self._is_stored(source):
            return None
        with _naming(source, REMOVE), explain_out_of_memory("encode the media", SMALLER_INPUT):
            return self.runner.shared_prefix(self.load_media(source), [ANY_PROMPT]).inputs

    @explain_out_of_memory("encode the media", SMALLER_INPUT)
    def _store(self, batch: list[tuple[MediaSource, Inputs]]) -> None:
        new = {name: inputs for source, inputs in batch if not self.cache.path(name := media_digest(source)).exists()}
        # An audit's files are copied, since its cache may drop them.
        audited = {name: found for name in new if (found := self.of_audits.get(name))}
        with fast_products(self.runner.model.device):
            extracted = self.runner.extract({name: inputs for name, inputs in new.items() if name not in audited})
        for name in new:
            self.cache[name] = audited.get(name) or vars(extracted[name])
        for source, inputs in batch:
            self.cache[self._keys(source)[1]] = without_pixels(inputs)

    def _keys(self, source: MediaSource) -> tuple[str, str]:
        return media_digest(source), key(media_digest(source), self.runner.chat.lead, self.runner.chat.template)

    def _is_stored(self, source: MediaSource) -> bool:
        return all(self.cache.path(name).exists() for name in self._keys(source))

    def _require_space(self, typical: MediaSource, sources: Sequence[MediaSource]) -> None:
        left = sum(not self.cache.path(media_digest(source)).exists() for source in sources)
        needed = left * self.cache.path(media_digest(typical)).stat().st_size
        if needed > (free := shutil.disk_usage(self.cache.folder).free):
            raise InputError(
                f"The vision features need about {needed / 1e9:,.1f} GB, and {self.cache.folder} has "
                f"{free / 1e9:,.1f} GB free. Set MODBIAS_CACHE to a larger disk, or give --limit."
            )


class PixelEncodings(EncodingCache):
    """Stores nothing: each example goes through the processor whole, for `Pass.PIXELS`."""

    def fill(self, sources: Sequence[MediaSource], first: int, track: ProgressFn) -> None:
        """Find now, and not hours into the run, any media that the processor refuses."""
        distinct = list({media_digest(source): source for source in sources}.values())
        for source in track(distinct, len(distinct), "Processing"):
            with _naming(source, REMOVE):
                self.runner.whole(self.load_media(source), ANY_PROMPT)

    def encode(self, questions: Iterable[Question]) -> list[EncodedExample]:
        pictures: dict[str, Picture] = {}
        encoded = []
        for source, prompt, answer in questions:
            if (digest := media_digest(source)) not in pictures:
                pictures[digest] = self.runner.picture(self.load_media(source))
            with _naming(source, SHORTEN):
                encoded.append(example := EncodedExample.whole(self.runner, pictures[digest], prompt, answer))
                self.runner.require_fit(len(example.tokenized.prompt) + len(answer))
        return encoded


def media_digest(source: MediaSource) -> str:
    return _grey_digest(source) if isinstance(source, Shape) else source.digest


@lru_cache(maxsize=4096)
def _grey_digest(shape: Shape) -> str:
    return Media.grey(shape).digest()


def _shape(source: MediaSource) -> Shape:
    return source if isinstance(source, Shape) else (source.sample if isinstance(source, Overprinted) else source).shape


def _name(source: MediaSource) -> str:
    return str(source) if isinstance(source, Shape) else f"item {source.id!r:.80}"


@contextmanager
def _naming(source: MediaSource, advice: str) -> Iterator[None]:
    try:
        yield
    except RequestFailed as error:
        raise InputError(f"Cannot train on {_name(source)}: {error}. {advice}.") from None
