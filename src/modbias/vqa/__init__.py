"""Classifier VQA: debiasing methods under one protocol. Each function is the command of the same name."""

from typing import TYPE_CHECKING

from modbias.utils.environment import exports

if TYPE_CHECKING:
    from modbias.vqa.classifier import Answer as Answer
    from modbias.vqa.classifier import Classifier as Classifier
    from modbias.vqa.classifier import ask as ask
    from modbias.vqa.data.accuracy import score as score
    from modbias.vqa.splitting import generate as generate
    from modbias.vqa.splitting import split as split
    from modbias.vqa.training import study as study
    from modbias.vqa.training import train as train

__getattr__, __dir__ = exports(
    __name__,
    Answer="vqa.classifier",
    Classifier="vqa.classifier",
    ask="vqa.classifier",
    generate="vqa.splitting",
    score="vqa.data.accuracy",
    split="vqa.splitting",
    study="vqa.training",
    train="vqa.training",
)
