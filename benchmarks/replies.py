"""Time answers in words beside the model's own `generate`, one request at a time.

python benchmarks/replies.py DATA
"""

import time
from unittest.mock import patch

import click
from shapes import SHAPES, build_model

from modbias.data.config import DataConfig
from modbias.data.dataset import read_dataset
from modbias.data.media.transforms import MediaRef
from modbias.evaluation.config import AuditConfig
from modbias.models.base import Request, Response
from modbias.models.config import MODEL
from modbias.models.hf import generation
from modbias.models.hf.loading import wrap_loaded
from modbias.models.prompts import write_prompt

QUESTION = "What is shown? Answer in a few words."


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("data")
@click.option("--model", "name", default=MODEL)
@click.option("--shape", type=click.Choice(list(SHAPES)), help="Use random weights of this shape.")
@click.option("--items", default=8)
@click.option("--alone", default=18, help="Time this many requests one at a time, and scale up.")
@click.option("--tokens", default=16, help="The longest reply. Random weights always reach it.")
def main(data: str, name: str, shape: str | None, items: int, alone: int, tokens: int) -> None:
    (model, processor), settings = build_model(name, shape), AuditConfig()
    chosen, requests = read_dataset(data, DataConfig()).items[:items], []
    for item, other in zip(chosen, [*chosen[1:], chosen[0]], strict=True):
        clip = MediaRef.of(settings.media_loader.load(item.media))
        prompts = [write_prompt(caption, QUESTION, ()) for caption in (None, item.caption, other.caption)]
        requests += [Request(shown, prompt) for shown in (clip, clip.blank()) for prompt in prompts]

    def timed(requests: list[Request], engine: str | None = None) -> tuple[dict[str, Response], float]:
        loaded = wrap_loaded(model, processor, settings)
        loaded.engines = [engine] if engine else loaded.engines
        started = time.perf_counter()
        responses = {request.key: response for request, response in loaded.respond(requests)}
        return responses, (time.perf_counter() - started) / len(requests)

    with patch.object(generation, "MAX_TOKENS", tokens):
        timed(requests[:1], "generate")  # warms both sides up
        (single, slow), (batched, fast) = timed(requests[:alone], "generate"), timed(requests)
    length = sum(each.usage.completion_tokens for each in batched.values()) / len(batched)
    print(f"{name}, {shape or 'real weights'}, {model.device}: {len(requests)} replies of {length:.1f} tokens")
    print(f"one at a time: {slow:.3f} s a reply; batched: {fast:.3f} s, {slow / fast:.1f} times as fast")
    print(f"the same reply: {sum(batched[each] == single[each] for each in single)} of {len(single)}")


if __name__ == "__main__":
    main()
