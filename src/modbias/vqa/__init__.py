"""Classifier VQA: debiasing methods under one protocol. Each function is the command of the same name."""

from typing import TYPE_CHECKING

from modbias.utils.environment import exports

if TYPE_CHECKING:
    from modbias.vqa.classifier import Answer as Answer
    from modbias.vqa.classifier import Classifier as Classifier
    from modbias.vqa.commands.asking import ask as ask
    from modbias.vqa.commands.scoring import score as score
    from modbias.vqa.commands.splitting import generate as generate
    from modbias.vqa.commands.splitting import split as split
    from modbias.vqa.commands.training import study as study
    from modbias.vqa.commands.training import train as train

__getattr__, __dir__ = exports(
    __name__,
    Answer="vqa.classifier",
    Classifier="vqa.classifier",
    ask="vqa.commands.asking",
    generate="vqa.commands.splitting",
    score="vqa.commands.scoring",
    split="vqa.commands.splitting",
    study="vqa.commands.training",
    train="vqa.commands.training",
)
