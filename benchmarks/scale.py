"""Time audits of many items with a scorer that answers at once, so that all the time is modbias's own.

python benchmarks/scale.py
"""

import json
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import click
from measuring import in_fresh_process, peak_bytes
from PIL import Image

import modbias
from modbias import Media, Prompt

LABELS = [f"label {letter}" for letter in "abcdefgh"]


class Instant:
    fingerprint = "instant"

    def score(self, media: Media, prompts: Sequence[Prompt]) -> list[list[float]]:
        hint = LABELS[media.images[0].getpixel((0, 0))[0] % len(LABELS)]
        return [[0.8 if option == hint else 0.2 / len(p.options) for option in p.options] for p in prompts]


def write_items(folder: Path, count: int) -> Path:
    """Each item has a file and a caption of its own, so that nothing is saved by repeats."""
    with (folder / "items.jsonl").open("w", encoding="utf-8") as manifest:
        for n in range(count):
            Image.new("RGB", (32, 32), tuple(n.to_bytes(3, "little"))).save(folder / f"{n}.png")
            caption = f"Caption number {n}, which is about as long as a real one would be."
            print(
                json.dumps({"media": f"{n}.png", "label": LABELS[n % len(LABELS)], "caption": caption}), file=manifest
            )
    return folder / "items.jsonl"


def measure(count: int, choices: int) -> tuple[float, int, float]:
    with tempfile.TemporaryDirectory() as folder:
        manifest = write_items(Path(folder), count)
        started = time.perf_counter()
        result = modbias.audit(manifest, model=Instant(), out=Path(folder, "run"), choices=choices, progress=False)
        seconds = time.perf_counter() - started
    assert result.plain.n == count
    return seconds, result.run.queries_asked, peak_bytes()


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--items", multiple=True, default=(10_000, 100_000))
@click.option("--choices", default=4)
def main(items: tuple[int, ...], choices: int) -> None:
    print("| Items | Queries | Seconds | ms a query | Time an item, against the first | Peak memory |")
    print("| --- " * 6 + "|")
    first = None
    for count in items:
        seconds, queries, peak = in_fresh_process(measure, count, choices)
        first = first or seconds / count
        cells = f"{seconds:.0f} | {1000 * seconds / queries:.2f} | {seconds / count / first:.2f} | {peak / 1e6:.0f} MB"
        print(f"| {count:,} | {queries:,} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
