"""What the tests of fine-tuning share."""

from pathlib import Path
from random import Random

import torch
from PIL import Image
from safetensors.torch import load_file

from modbias.data.items import Item
from modbias.data.media.frames import Media, Shape
from modbias.data.sampling import Sample
from modbias.evaluation.config import AuditConfig
from modbias.finetuning.config import TrainConfig
from modbias.finetuning.examples import KINDS, ExampleBuilder
from modbias.models.hf.loading import find_checkpoint
from modbias.models.prompts import rotations, write_prompt

PROMPTS = [
    write_prompt(c, "Which?", order) for c in ("A cat.", None) for order in rotations(("cat", "dog", "eel"), None)
]


def noise(layout):
    frames = torch.randint(0, 255, (6 if layout == "video" else 1, 56, 56, 3), dtype=torch.uint8).numpy()
    return Media(tuple(map(Image.fromarray, frames)), 2.0 * (layout == "video"))


def loaded(folder, layout="grid"):
    return find_checkpoint(str(folder), AuditConfig(layout=layout)).load()


def weights(folder):
    files = [path for path in sorted(folder.rglob("*.safetensors")) if path.parent.name != "base"]
    return {name: tensor for path in files for name, tensor in load_file(path).items()}


def probs(result):
    return torch.tensor([row.probs for row in result.predictions()])


def sample(number, pixels=None, **fields):
    digest = str(number if pixels is None else pixels)
    return Sample(Item(id=str(number), media=Path("x"), **fields), digest, Shape(1, 1, 1), digest)


def examples_by_kind(samples, seed, captions=None, **options):
    builder = ExampleBuilder(samples, captions or {}, ["answering"], TrainConfig.parse(**options))
    return dict(zip(KINDS, builder.examples(samples[0], KINDS, Random(seed)), strict=True))


def targets(example):
    return {option: share for option, share in zip(example.prompt.options, example.shares, strict=True) if share}
