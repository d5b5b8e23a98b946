"""Gradient checkpointing and sharding save memory, and change no result."""

import os
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch

import modbias
from modbias import InputError
from modbias.models.hf import onednn
from tests.finetuning.helpers import weights

SHORT = {"limit": 12, "progress": False}
# Stops a run and resumes it, then trains with packed prompts. It notes how much of the layers is held after each step.
SHARDED = f"""
import contextlib, os, sys
import modbias
from modbias.models.hf import generation
from modbias.training import trainer

generation.MAX_TOKENS = 4
data, encoder, from_pixels, packed = sys.argv[1:]
options = dict({SHORT}, encoder=encoder)
trainer.SECONDS_BETWEEN_SAVES, step, stops = 0, trainer.Trainer.step, [3]

def watched_step(self, batch):
    if self.progress.step in stops:
        raise InterruptedError(stops.pop())
    number = self.progress.step
    step(self, batch)
    frozen = [x for layer in self.distributed.shards.layers for x in layer.parameters() if not x.requires_grad]
    with open("log-" + os.environ["RANK"], "a") as log:
        print(number, sum(x.to_local().numel() for x in frozen) / sum(x.numel() for x in frozen), file=log)

trainer.Trainer.step = watched_step
with contextlib.suppress(InterruptedError):
    modbias.train(data, out="resumed", model=from_pixels, steps=4, **options)
modbias.train(data, out="resumed", model=from_pixels, steps=4, gradient_checkpointing=True, **options)
modbias.train(data, out="packed", model=packed, steps=2, **options)
"""


def gradients(task):
    """The gradients of a step, and how many values were kept for the backward pass."""
    torch.manual_seed(0)
    for each in task.model.trainable.values():
        each.data += 0.05 * torch.randn_like(each)  # LoRA starts at zero, where half of its gradients are zero too
    kept, batch = [], task.load(np.arange(1))
    task.model.train()
    with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x.numel()) or x, lambda x: x):
        loss = next(task.losses(batch, 0))
    loss.backward()
    return {name: each.grad for name, each in task.model.trainable.items()}, sum(kept)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["llava", "qwen", "gemma4", "llama_vision"])
def test_checkpointing_gives_the_same_gradients_and_keeps_less(prepared, tiny, monkeypatch, family):
    monkeypatch.setattr(onednn, "SMALLEST_WEIGHT", 1)  # where oneDNN is used, the second run of a layer must use it too
    (whole, all_kept), (found, kept) = (
        gradients(prepared(model=tiny(family), gradient_checkpointing=each)) for each in (False, True)
    )
    assert sum(each is not None and bool(each.any()) for each in whole.values()) > len(whole) / 2
    torch.testing.assert_close(found, whole, atol=1e-6, rtol=1e-5)
    assert kept < all_kept / 2


def test_a_model_without_checkpointing_is_named(train, monkeypatch):
    monkeypatch.setattr("transformers.LlavaPreTrainedModel.supports_gradient_checkpointing", False)
    with pytest.raises(InputError, match="llava model has no gradient checkpointing"):
        train(gradient_checkpointing=True, limit=8, mix="conflict")


@pytest.mark.slow
def test_sharded_runs_resume_and_train_the_models_that_one_process_does(train, tiny, colours, encoder, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = "--main_process_ip=127.0.0.1", f"--main_process_port={free.getsockname()[1]}"
    (tmp_path / "script.py").write_text(SHARDED)
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--use_fsdp", "--num_processes=2", *address]
    command = [*launch, "script.py", colours, encoder, tiny("llama_vision"), tiny()]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"OMP_NUM_THREADS": "1"}, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    for rank in range(2):
        steps, held = np.loadtxt(tmp_path / f"log-{rank}").T
        assert steps.tolist() == [0, 1, 2, 2, 3, 0, 1]
        np.testing.assert_allclose(held, 0.5, atol=0.01)
    for name, family, steps in ("resumed", "llama_vision", 4), ("packed", "llava", 2):
        alone = train(model=tiny(family), steps=steps, out=f"{name} alone", **SHORT)
        record = modbias.TrainedModel.open(tmp_path / name).record
        assert (record.sharded, record.losses) == (True, pytest.approx(alone.record.losses, abs=1e-4))
        assert record.kept == alone.record.kept
        torch.testing.assert_close(weights(tmp_path / name), weights(alone.folder), atol=1e-4, rtol=0)
