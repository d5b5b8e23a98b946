"""What each method of modbias train adds to a step, on probe clips.

The methods alternate, so that a busy moment falls on all of them. Each has the same items, and a model of its own.
"""

import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import click
import torch

from modbias.data.config import DataConfig
from modbias.data.dataset import read_dataset
from modbias.data.probes import draw_probes
from modbias.finetuning.config import TrainConfig
from modbias.finetuning.data import prepare_data
from modbias.finetuning.methods.otdd import SHARE_OF_STEPS, OTDDTask
from modbias.finetuning.train import build_task, make_trainer
from modbias.models.config import MODEL
from modbias.models.hf.loading import find_checkpoint
from modbias.models.hf.trained import TRAINED_ON_NOTHING
from modbias.training.distributed import DistributedContext
from modbias.training.trainer import Trainer

PLAIN, ALIGNMENT = "plain", "a step of otdd's alignment"
RECIPES = {
    PLAIN: {},
    "--mix hard": {"mix": "hard"},
    "ot": {"method": "ot"},
    "ot-entropy and ot-temporal": {"method": ("ot-entropy", "ot-temporal")},
    ALIGNMENT: {"method": "otdd"},
    "grpo": {"method": "grpo"},
}


def untracked(steps, *_):
    return steps


def trainer(source: Path, config: TrainConfig, distributed: DistributedContext) -> Trainer:
    dataset = read_dataset(source, DataConfig(), for_training=True)
    data = prepare_data(dataset, config, TRAINED_ON_NOTHING, distributed, untracked)
    task = build_task(find_checkpoint(config.model, config), data, distributed, untracked)
    return make_trainer(OTDDTask(task) if "otdd" in config.method else task, source.with_name("no state"))


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--model", default=MODEL, help="Give a conflict-trained one: GRPO is quicker when its samples agree.")
@click.option("--data", type=Path, help="In place of the probes.")
@click.option("--steps", default=8)
def main(model: str, data: Path | None, steps: int) -> None:
    distributed, seconds = DistributedContext(None, None), defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        data = data or draw_probes(Path(folder), 0)
        shared = {
            "model": model,
            "dtype": distributed.dtype,
            "mix": "conflict",
            "validation": 0,
            "limit": 40,
            "steps": 100,
        }
        trainers = {
            name: trainer(data, TrainConfig.parse(**shared | own), distributed) for name, own in RECIPES.items()
        }
        batches = {name: each.task.batches() for name, each in trainers.items()}
        for _ in range(1 + steps):
            for name, each in trainers.items():
                started = time.perf_counter()
                each.step(each.load(next(batches[name])))
                if distributed.device.type == "cuda":
                    torch.cuda.synchronize()
                seconds[name].append(time.perf_counter() - started)
    means = {name: statistics.fmean(each[1:]) for name, each in seconds.items()}
    means["otdd, spread over the steps of training"] = means[PLAIN] + SHARE_OF_STEPS * means[ALIGNMENT]
    for name, spent in means.items():
        print(f"{name}: {spent:.2f} s, {spent / means[PLAIN]:.2f} times a plain step")


if __name__ == "__main__":
    main()
