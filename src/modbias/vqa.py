"""Classifier VQA: debiasing methods under one protocol. Each function is the command of the same name."""

from typing import TYPE_CHECKING

from modbias.lazy import exports

if TYPE_CHECKING:
    from modbias.classifiers.saved import Answer as Answer
    from modbias.classifiers.saved import Classifier as Classifier
    from modbias.commands.vqa.asking import ask as ask
    from modbias.commands.vqa.scoring import score as score
    from modbias.commands.vqa.splitting import generate as generate
    from modbias.commands.vqa.splitting import split as split
    from modbias.commands.vqa.training import study as study
    from modbias.commands.vqa.training import train as train

__getattr__, __dir__ = exports(
    __name__,
    Answer="classifiers.saved",
    Classifier="classifiers.saved",
    ask="commands.vqa.asking",
    generate="commands.vqa.splitting",
    score="commands.vqa.scoring",
    split="commands.vqa.splitting",
    study="commands.vqa.training",
    train="commands.vqa.training",
)
