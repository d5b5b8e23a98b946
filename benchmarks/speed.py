"""Time an audit beside two processor + generate loops that ask the same questions of the same pixels.

python benchmarks/speed.py DATA --work grid
"""

import os
import random
import statistics
import tempfile
import time
from collections.abc import Sequence
from typing import Any

import click
from measuring import CAPTION_AUDIT, peak_bytes
from shapes import SHAPES, build_model

import modbias
from modbias import Media, Prompt
from modbias.evaluation.config import AuditConfig
from modbias.models.config import MODEL
from modbias.models.hf.chat import ChatProcessor, conversation
from modbias.models.hf.feature_cache import BoundedCache
from modbias.models.hf.loading import wrap_loaded

WORK: dict[str, dict[str, Any]] = {
    "grid": {},
    "frames": {"layout": "frames", "frames": 4, "mitigate": ["prompt-equal", "prompt-differ", "prompt-weigh"]},
}
Query = tuple[Media, Prompt]


class Recorder:
    """A scorer that answers nothing useful, and keeps an even sample of the queries that an audit makes."""

    def __init__(self, size: int) -> None:
        self.size, self.seen, self.random = size, 0, random.Random(0)
        self.sample: list[Query] = []

    def score(self, media: Media, prompts: Sequence[Prompt]) -> list[list[float]]:
        for prompt in prompts:
            self.seen += 1
            if len(self.sample) < self.size:
                self.sample.append((media, prompt))
            elif (slot := self.random.randrange(self.seen)) < self.size:
                self.sample[slot] = (media, prompt)
        return [[1 / len(prompt.options)] * len(prompt.options) for prompt in prompts]


def time_loop(model: Any, chat: ChatProcessor, queries: list[Query], batch: int) -> list[float]:
    """Seconds a query, for each batch. The loop is at its best: decoded frames, one tile each, and one new token."""
    seconds = []
    for start in range(0, len(queries) - batch + 1, batch):
        started, own = time.perf_counter(), queries[start : start + batch]
        chats = [conversation(media, prompt.prefix, prompt.text) for media, prompt in own]
        texts = chat.processor.apply_chat_template(chats, add_generation_prompt=True)
        options = {"padding": True, "padding_side": "left", "return_tensors": "pt"} | chat.options
        inputs = chat.processor(text=texts, images=[list(media.images) for media, _ in own], **options)
        model.generate(**inputs.to(model.device, model.dtype), max_new_tokens=1, do_sample=False).cpu()
        seconds.append((time.perf_counter() - started) / batch)
    return seconds


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("data")
@click.option("--work", type=click.Choice(list(WORK)), default="grid")
@click.option("--model", "name", default=MODEL)
@click.option("--shape", type=click.Choice(list(SHAPES)), help="Use random weights of this shape.")
@click.option("--items", default=32, help="Items to audit.")
@click.option("--plain-queries", default=48, help="Time this many of the plain loop's queries, and scale up.")
@click.option("--batch", default=8, help="Of the batched loop. 64 suits a GPU.")
@click.option("--batches", default=4, help="Time this many, and scale up.")
def main(data: str, work: str, name: str, shape: str | None, items: int, **sizes: int) -> None:
    model, processor = build_model(name, shape)
    settings, batch = AuditConfig(layout=WORK[work].get("layout", "grid")), sizes["batch"]
    chat = wrap_loaded(model, processor, settings).runner.chat

    def audit(model: Any) -> tuple[Any, float]:
        with tempfile.TemporaryDirectory() as out:
            started, options = time.perf_counter(), CAPTION_AUDIT | WORK[work]
            run = modbias.audit(data, model=model, out=out, limit=items, **options).run
            return run, time.perf_counter() - started

    def as_if_by_name() -> Any:
        """A model with nothing in memory, whose vision features go to disk."""
        loaded = wrap_loaded(model, processor, settings)
        if loaded.runner.encoder:
            loaded.runner.encoder.disk = BoundedCache()
        return loaded

    def loops(half: int) -> tuple[list[float], list[float]]:
        plain, batched = recorder.sample[: sizes["plain_queries"]], recorder.sample[: batch * sizes["batches"]]
        return time_loop(model, chat, plain[half::2], 1), time_loop(model, chat, batched[half::2], batch)

    recorder = Recorder(max(sizes["plain_queries"], batch * sizes["batches"]))
    _, instant = audit(recorder)
    for size in (1, batch):  # warms both sides up
        time_loop(model, chat, recorder.sample[:size], size)
    with tempfile.TemporaryDirectory() as os.environ["MODBIAS_CACHE"]:
        # Half of the loops' queries go before the audits and half after, so that a drifting machine favours neither.
        before = loops(0)
        (run, total), (_, again) = audit(as_if_by_name()), audit(as_if_by_name())
        after = loops(1)

    assert run.queries_asked == recorder.seen
    print(f"{name}, {shape or 'real weights'}, {run.model['device']}, {run.model['dtype']}, {run.model['engine']}")
    print(f"{work}: {run.data.items} items, {recorder.seen} distinct queries")
    print(f"audit: {total:.1f} s, of which asking {run.seconds_asking:.1f} s; {total / run.data.items:.3f} s an item")
    for loop, first, second in zip(("plain loop", f"batches of {batch}"), before, after, strict=True):
        scaled = [seconds * recorder.seen for seconds in first + second]
        mean, error = statistics.mean(scaled), statistics.stdev(scaled) / len(scaled) ** 0.5
        print(f"{loop}: {mean:.1f} s (standard error {error:.1f}, {len(scaled)} timed), {mean / total:.1f} times")
    print(f"a second audit of the same media: {again:.1f} s, {total / again:.2f} times as fast")
    print(f"an instant scorer: {instant:.1f} s")
    print(f"peak memory, loops included: {peak_bytes() / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
