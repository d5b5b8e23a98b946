"""Time VQA training steps at the published shapes (36 regions of 2,048, batches of 512), and watch memory.

python benchmarks/vqa_steps.py
"""

import random
import statistics
import tempfile
import time
from pathlib import Path

import click
import h5py
import numpy as np
import torch
from measuring import in_fresh_process, peak_bytes

from modbias.models.hf.runtime import keep_freed_memory
from modbias.training.distributed import DistributedContext
from modbias.training.trainer import Trainer, prefetch
from modbias.vqa.config import VqaConfig
from modbias.vqa.data.corpus import Corpus
from modbias.vqa.data.records import VqaQuestion
from modbias.vqa.prepared import prepare_data
from modbias.vqa.task import VqaTask

REGIONS, SIZE, ANSWERS, WORDS, TYPES = 36, 2048, 2274, 14, 65
QUESTIONS = 9 * ANSWERS  # so that the preset keeps every answer


def write_features(path: Path, images: int) -> None:
    draw = np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        file["ids"] = np.arange(images)
        features = file.create_dataset("image_features", (images, REGIONS, SIZE), "f4")
        for row in range(images):
            features[row] = draw.random((REGIONS, SIZE), np.float32)


def trainer(path: Path, images: int, method: str, distributed: DistributedContext) -> Trainer:
    draw, questions = random.Random(0), []
    for n in range(QUESTIONS):
        text, answer = " ".join(f"w{draw.randrange(15_000)}" for _ in range(WORDS)), str(n % ANSWERS)
        questions.append(VqaQuestion(str(n), str(n % images), text, str(n % TYPES), "other", answer, (answer,) * 10))
    settings = VqaConfig(method=method, preset="paper", features=(path,))
    corpus = Corpus("made up", "none", questions, questions[:1], [], [])
    data = prepare_data(corpus, settings, distributed.device, lambda steps, *_: steps)
    task = VqaTask(data, settings, settings.recipe(QUESTIONS, SIZE), distributed.device)
    return Trainer(task, task.optimizer, task.schedule, distributed, path.with_name("no state"))


def time_steps(path: Path, images: int, steps: int) -> dict[str, float]:
    """Median seconds. The methods take turns, so that a busy moment falls on all of them."""
    keep_freed_memory()
    distributed = DistributedContext(None, None)
    trainers = {method: trainer(path, images, method, distributed) for method in ("plain", "cod", "balgrad")}
    plain = trainers["plain"]
    batches = prefetch(plain.load, plain.task.batches(), distributed.device)
    turns = {"plain": 0, "cod, stage one": 0, "cod, stage two": plain.schedule.steps // 2, "balgrad": 0}
    seconds: dict[str, list[float]] = {name: [] for name in ("loading", *turns)}
    for _ in range(1 + steps):
        started = time.perf_counter()
        batch = next(batches)
        seconds["loading"].append(time.perf_counter() - started)
        for name, step in turns.items():
            (chosen := trainers[name.partition(",")[0]]).progress.step, started = step, time.perf_counter()
            chosen.step(batch)
            if distributed.device.type == "cuda":
                torch.cuda.synchronize()
            seconds[name].append(time.perf_counter() - started)
    return {name: statistics.median(each[1:]) for name, each in seconds.items()}


def peak_of_an_epoch(path: Path, images: int) -> int:
    """Every batch of an epoch is loaded, which reads the whole file. The first and last three are trained on."""
    keep_freed_memory()
    plain = trainer(path, images, "plain", DistributedContext(None, None))
    batches = prefetch(plain.load, plain.task.batches(), plain.distributed.device)
    per_epoch = plain.schedule.steps_per_validation
    for step, batch in zip(range(per_epoch), batches, strict=False):
        if not 3 <= step < per_epoch - 3:
            plain.step(batch)
    return peak_bytes()


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--images", default=2000, help="In the smaller file. The larger has ten times as many.")
@click.option("--steps", default=7)
def main(images: int, steps: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path, peaks = Path(folder, "features.h5"), []
        for count in (images, 10 * images):
            write_features(path, count)
            peaks.append(in_fresh_process(peak_of_an_epoch, path, count))
            print(f"{path.stat().st_size / 1e9:.1f} GB of features: a peak of {peaks[-1] / 1e9:.2f} GB", flush=True)
        print(f"memory with the larger file: {peaks[1] / peaks[0]:.2f} times")
        seconds = in_fresh_process(time_steps, path, 10 * images, steps)
    for name, spent in seconds.items():
        print(f"{name}: {spent:.3f} s, {spent / seconds['plain']:.3f} times a plain step without loading")


if __name__ == "__main__":
    main()
