"""Time and memory to read a large manifest and draw a sample of it, as a multiple of the format's own parser.

python benchmarks/reading.py [--rows 1000000]
"""

import argparse
import csv
import json
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from measuring import in_fresh_process, peak_bytes
from PIL import Image

from modbias.data.config import DataConfig
from modbias.data.dataset import read_dataset
from modbias.data.sampling import readable_samples

FORMATS = ("csv", "jsonl", "parquet")
FILES = 1000  # in one folder, to which links give as many names as the rows need
SAMPLE = 100


def rows(count: int) -> Iterator[dict[str, str]]:
    for n in range(count):
        yield {
            "id": f"item-{n}",
            "media": f"shard-{n // FILES}/{n % FILES}.png",
            "label": f"kind {n % 50}",
            "caption": f"Photo {n} shows a thing of kind {n % 50} on a table, beside a window in the morning.",
            "group": f"shoot-{n // 5}",
        }


def write(folder: Path, count: int) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    (folder / "pictures").mkdir()
    for n in range(FILES):
        Image.new("RGB", (8, 8), n).save(folder / "pictures" / f"{n}.png")
    for shard in range(count // FILES + 1):
        (folder / f"shard-{shard}").symlink_to("pictures")
    with (folder / "items.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(next(rows(1))))
        writer.writeheader()
        writer.writerows(rows(count))
    with (folder / "items.jsonl").open("w") as file:
        file.writelines(f"{json.dumps(row)}\n" for row in rows(count))
    parquet.write_table(pa.Table.from_pylist(list(rows(count))), folder / "items.parquet")


def parse(path: Path) -> float:
    """Return the CPU seconds that it takes merely to make a dict of each row."""
    from pyarrow import parquet

    start = time.process_time()
    if path.suffix == ".parquet":
        deque((batch.to_pylist() for batch in parquet.ParquetFile(path).iter_batches()), maxlen=0)
    else:
        with path.open(newline="") as file:
            deque(csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file), maxlen=0)
    return time.process_time() - start


def read(path: Path) -> tuple[int, float, float, float, int]:
    config, wall, start = DataConfig(limit=SAMPLE), time.perf_counter(), time.process_time()
    dataset = read_dataset(path, config)
    wall, reading = time.perf_counter() - wall, time.process_time() - start
    readable_samples(dataset, config, path.with_name(f"seen{path.suffix}"), lambda steps, *_: steps)
    return len(dataset.items), wall, reading, time.process_time() - start - reading, peak_bytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    count = parser.parse_args().rows
    print(f"| Format | Items | Reading, s | CPU, s | Times the parser | Drawing {SAMPLE}, CPU s | Peak, GB |")
    print("| --- " * 7 + "|")
    with TemporaryDirectory() as folder:
        in_fresh_process(write, Path(folder), count)
        for name in FORMATS:
            path = Path(folder, f"items.{name}")
            items, wall, cpu, drawing, peak = in_fresh_process(read, path)
            ratio = cpu / in_fresh_process(parse, path)
            print(f"| {name} | {items:,} | {wall:.1f} | {cpu:.1f} | {ratio:.0f} | {drawing:.1f} | {peak / 1e9:.2f} |")


if __name__ == "__main__":
    main()
