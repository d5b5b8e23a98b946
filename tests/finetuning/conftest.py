"""Tiny models, and a short training run."""

import pytest
import torch

import modbias
from modbias.finetuning.methods.sft import SFTTask
from tests import tiny_models


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a tiny model, by the name of its family."""
    root = tmp_path_factory.mktemp("models")

    def tiny(family="llava"):
        torch.manual_seed(0)
        folder = root / family
        return folder if folder.exists() else tiny_models.save(folder, getattr(tiny_models, family))

    return tiny


@pytest.fixture(autouse=True)
def short_replies(monkeypatch):
    """A model with random weights never ends a reply."""
    monkeypatch.setattr("modbias.models.hf.generation.MAX_TOKENS", 4)


@pytest.fixture
def train(tmp_path, tiny, colours, encoder):
    """Trains a tiny model for three steps on the colours, unless told otherwise."""

    def train(data=colours, out="model", **options):
        start = {} if "llm" in options else {"model": tiny()}
        length = {} if "epochs" in options else {"steps": 3}
        defaults = start | length | {"encoder": encoder, "progress": False}
        return modbias.train(data, out=tmp_path / out, **defaults | options)

    return train


@pytest.fixture
def drawn(monkeypatch):
    """The examples that training draws."""
    examples, draw = [], SFTTask.draw_examples

    def noted(*given):
        made = draw(*given)
        examples.extend(made)
        return made

    monkeypatch.setattr(SFTTask, "draw_examples", noted)
    return examples


class Prepared(Exception):
    pass


@pytest.fixture
def prepared(train, monkeypatch):
    """The task of a run, before its first step."""

    def stop(task, file):
        raise Prepared(task)

    def prepared(**options):
        with monkeypatch.context() as patch, pytest.raises(Prepared) as stopped:
            patch.setattr("modbias.finetuning.train.make_trainer", stop)
            train(limit=8, mix="conflict", **options)
        return stopped.value.args[0]

    return prepared
