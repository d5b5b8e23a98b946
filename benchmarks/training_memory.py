"""Peak memory of modbias train, on some items and on ten times as many.

The model has random weights and is thin, but its vision features have SigLIP base's shape, 0.6 MB an item.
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


def measure(folder: Path, items: int) -> tuple[int, int]:
    """The peak, and the size of the features on disk."""
    random, data, cache = np.random.default_rng(0), folder / f"data-{items}", folder / f"cache-{items}"
    os.environ["MODBIAS_CACHE"] = str(cache)
    for number in range(items):
        (label := data / f"label {number % 8}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 255, (16, 16, 3), np.uint8)).save(label / f"{number}.png")
    modbias.train(data, out=folder / f"model-{items}", vision=folder / "vision", llm=folder / "llm", progress=False)
    return peak_bytes(), sum(path.stat().st_size for path in cache.rglob("*.safetensors"))


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--items", default=200)
def main(items: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        in_fresh_process(write_parts, Path(folder))
        results = {count: in_fresh_process(measure, Path(folder), count) for count in (items, 10 * items)}
    for count, (peak, stored) in results.items():
        print(f"{count:,} items: peak {peak / MEGABYTE:,.0f} MB, features on disk {stored / MEGABYTE:,.0f} MB")
    print(f"Ratio of the peaks: {results[10 * items][0] / results[items][0]:.2f}")


if __name__ == "__main__":
    main()
