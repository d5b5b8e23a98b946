"""Peak memory of modbias train: on some items and on ten times as many, and with and without gradient checkpointing.

The vision tower has random weights and one layer, but its features have SigLIP base's shape, 0.6 MB an item.
The language model is thin for the first comparison, and SmolLM2-135M for the second.
"""

import os
import tempfile
from pathlib import Path

import click
import numpy as np
import transformers as hf
from measuring import in_fresh_process, peak_bytes
from PIL import Image

import modbias
from modbias.finetuning.study.config import LLM

MEGABYTE = 10**6


def write_parts(folder: Path) -> None:
    tower = hf.SiglipVisionConfig(num_hidden_layers=1, intermediate_size=16, vision_use_head=False)
    hf.SiglipVisionModel(tower).save_pretrained(folder / "vision")
    hf.SiglipImageProcessor().save_pretrained(folder / "vision")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    hf.LlamaForCausalLM(hf.LlamaConfig(**sizes)).save_pretrained(folder / "llm")
    hf.AutoTokenizer.from_pretrained(LLM).save_pretrained(folder / "llm")


def write_items(folder: Path, items: int) -> Path:
    random, data = np.random.default_rng(0), folder / f"data-{items}"
    for number in range(items):
        (label := data / f"label {number % 8}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 255, (16, 16, 3), np.uint8)).save(label / f"{number}.png")
    return data


def measure(folder: Path, items: int) -> tuple[int, int]:
    """The peak, and the size of the features on disk."""
    data, cache = write_items(folder, items), folder / f"cache-{items}"
    os.environ["MODBIAS_CACHE"] = str(cache)
    modbias.train(data, out=folder / f"model-{items}", vision=folder / "vision", llm=folder / "llm", progress=False)
    return peak_bytes(), sum(path.stat().st_size for path in cache.rglob("*.safetensors"))


def measure_steps(folder: Path, batch_size: int, checkpointing: bool) -> tuple[int, float, list[float]]:
    """The peak, and the seconds and losses of two steps."""
    os.environ["MODBIAS_CACHE"] = str(folder / "cache")
    record = modbias.train(
        write_items(folder, max(8, 2 * batch_size)),
        out=folder / f"checkpointing-{checkpointing}",
        vision=folder / "vision",
        llm=LLM,
        mix="hard",
        steps=2,
        batch_size=batch_size,
        validation=0,
        gradient_checkpointing=checkpointing,
        progress=False,
    ).record
    return peak_bytes(), record.seconds, record.losses


def compare_sizes(folder: Path, items: int) -> None:
    results = {count: in_fresh_process(measure, folder, count) for count in (items, 10 * items)}
    for count, (peak, stored) in results.items():
        print(f"{count:,} items: peak {peak / MEGABYTE:,.0f} MB, features on disk {stored / MEGABYTE:,.0f} MB")
    print(f"Ratio of the peaks: {results[10 * items][0] / results[items][0]:.2f}")


def compare_checkpointing(folder: Path, batch_size: int) -> None:
    without, with_it = (in_fresh_process(measure_steps, folder, batch_size, each) for each in (False, True))
    for name, (peak, seconds, losses) in {"Without": without, "With": with_it}.items():
        print(f"{name} checkpointing: peak {peak / MEGABYTE:,.0f} MB, {seconds:.0f} s, losses {losses}")
    print(f"Ratio of the peaks: {with_it[0] / without[0]:.2f}; of the times: {with_it[1] / without[1]:.2f}")


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--items", default=200, help="0 leaves the first comparison out.")
@click.option("--batch-size", default=4, help="0 leaves the second comparison out.")
def main(items: int, batch_size: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        in_fresh_process(write_parts, Path(folder))
        if items:
            compare_sizes(Path(folder), items)
        if batch_size:
            compare_checkpointing(Path(folder), batch_size)


if __name__ == "__main__":
    main()
