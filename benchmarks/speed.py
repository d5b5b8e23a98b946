"""Time an audit beside a plain processor + generate loop that asks the same questions of the same pixels.

python benchmarks/speed.py DATA --work grid
"""

import random
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import click
import torch
from measuring import peak_bytes

import modbias
from modbias import Media, Prompt
from modbias.evaluation.conditions import CONDITIONS
from modbias.evaluation.config import AuditConfig
from modbias.models.config import MODEL
from modbias.models.hf.chat import ChatProcessor, conversation
from modbias.models.hf.loading import find_checkpoint
from modbias.models.hf.model import HFModel

WORK: dict[str, dict[str, Any]] = {
    "grid": {},
    "frames": {"layout": "frames", "frames": 4, "mitigate": ["prompt-equal", "prompt-differ", "prompt-weigh"]},
}
MATRIX_WORK = {"linear": "linear layers", "conv2d": "linear layers", "scaled_dot_product_attention": "attention"}


class Recorder:
    """A scorer that answers nothing useful, and keeps an even sample of the queries that an audit makes."""

    def __init__(self, size: int) -> None:
        self.size, self.seen, self.random = size, 0, random.Random(0)
        self.sample: list[tuple[Media, Prompt]] = []

    def score(self, media: Media, prompts: Sequence[Prompt]) -> list[list[float]]:
        for prompt in prompts:
            self.seen += 1
            if len(self.sample) < self.size:
                self.sample.append((media, prompt))
            elif (slot := self.random.randrange(self.seen)) < self.size:
                self.sample[slot] = (media, prompt)
        return [[1 / len(prompt.options)] * len(prompt.options) for prompt in prompts]


def time_plain_query(model: Any, chat: ChatProcessor, media: Media, prompt: Prompt) -> float:
    """The loop at its best: frames already decoded, one tile a picture, and a single new token."""
    started = time.perf_counter()
    messages = conversation(media, prompt.prefix, prompt.text)
    text = chat.processor.apply_chat_template(messages, add_generation_prompt=True)
    inputs = chat.processor(text=text, images=[list(media.images)], return_tensors="pt", **chat.options)
    model.generate(**inputs.to(model.device, model.dtype), max_new_tokens=1, do_sample=False).cpu()
    return time.perf_counter() - started


@contextmanager
def stopwatches(model: Any, seconds: Counter[str]) -> Iterator[None]:
    """Add up the time inside matrix kernels, the model and the back end. An accelerator does not wait to be timed."""

    def timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def run(*args: Any, **kwargs: Any) -> Any:
            started = time.perf_counter()
            result = function(*args, **kwargs)
            seconds[name] += time.perf_counter() - started
            return result

        return run

    places = [(torch.nn.functional, kernel, name) for kernel, name in MATRIX_WORK.items()]
    places += [(model, "forward", "model"), (HFModel, "score", "back end")]
    with ExitStack() as stack:
        for owner, attribute, name in places:
            stack.enter_context(patch.object(owner, attribute, timed(name, getattr(owner, attribute))))
        yield


def print_breakdown(seconds: Counter[str], total: float) -> None:
    matrix = seconds["linear layers"] + seconds["attention"]
    shares = {
        "matrix work: linear layers": seconds["linear layers"],
        "matrix work: attention": seconds["attention"],
        "rest of the model (norms, activations)": seconds["model"] - matrix,
        "processor, tokens, masks": seconds["back end"] - seconds["model"],
        "decoding, storage, statistics, report": total - seconds["back end"],
        "all outside matrix work": total - matrix,
    }
    for name, spent in shares.items():
        print(f"  {name:40}{spent / total:6.1%}")


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("data")
@click.option("--work", type=click.Choice(list(WORK)), default="grid")
@click.option("--model", "name", default=MODEL)
@click.option("--items", default=32, help="Items to audit.")
@click.option("--plain-queries", default=48, help="Time this many of the plain loop's queries, and scale up.")
@click.option("--out", help="Keep the timed audit in this run folder.")
def main(data: str, work: str, name: str, items: int, plain_queries: int, out: str | None) -> None:
    runner = find_checkpoint(name, AuditConfig()).load().runner
    model, chat = runner.model, runner.chat

    def audit(out: str | None = None, **options: Any) -> modbias.AuditResult:
        with tempfile.TemporaryDirectory() as scratch:
            return modbias.audit(data, out=out or scratch, limit=items, choices=4, orders=4, **WORK[work], **options)

    recorder = Recorder(plain_queries)
    audit(model=recorder, progress=False)
    time_plain_query(model, chat, *recorder.sample[0])  # warms both sides up

    # Half of the plain queries go before the audit and half after, so that a drifting machine favours neither.
    plain = [time_plain_query(model, chat, *query) for query in recorder.sample[::2]]
    seconds: Counter[str] = Counter()
    with stopwatches(model, seconds):
        started = time.perf_counter()
        run = audit(out, model=model, processor=chat.processor).run
        total = time.perf_counter() - started
    plain += [time_plain_query(model, chat, *query) for query in recorder.sample[1::2]]

    assert run.queries_asked == recorder.seen
    per_query = statistics.mean(plain)
    error = statistics.stdev(plain) / len(plain) ** 0.5
    print(f"{name}, {run.model['device']}, {run.model['dtype']}, engine {run.model['engine']}")
    print(f"{work}: {run.data.items} items, {recorder.seen} distinct queries")
    print(f"plain loop: {per_query:.2f} s a query (standard error {error:.3f}, {len(plain)} timed)")
    print(f"audit: {total:.1f} s, {total / run.data.items:.2f} s an item, {total / recorder.seen:.3f} s a query")
    undeduplicated = run.data.items * len(CONDITIONS) * 4 * len(run.settings.variants)
    print(f"speed-up: {per_query * recorder.seen / total:.1f} times")
    print(f"over a loop that asks every condition of every item: {per_query * undeduplicated / total:.1f} times")
    if model.device.type == "cpu":
        print_breakdown(seconds, total)
    print(f"peak memory, plain loop included: {peak_bytes() / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
