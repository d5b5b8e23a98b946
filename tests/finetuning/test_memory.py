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
from tests.processes import WATCHED_CLI

# Logs the share of each sharded layer that a process holds after a step.
SHARDED_CLI = WATCHED_CLI.replace(
    "    step(self, batch)\n",
    """    step(self, batch)
    frozen = [x for layer in self.distributed.shards.layers for x in layer.parameters() if not x.requires_grad]
    log(self, "held", sum(x.to_local().numel() for x in frozen) / sum(x.numel() for x in frozen))
""",
)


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


@pytest.fixture
def sharded(tmp_path, colours):
    """Trains in two processes under `accelerate launch --use_fsdp`."""

    def sharded(*options, die_at=None):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        (tmp_path / "script.py").write_text(SHARDED_CLI)
        launch = ["--use_fsdp", "--num_processes=2", "--main_process_ip=127.0.0.1", f"--main_process_port={port}"]
        command = [sys.executable, "-m", "accelerate.commands.launch", *launch, "script.py", "train", colours, *options]
        environment = os.environ | {"DIE_AT": str(die_at), "OMP_NUM_THREADS": "1"}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=600)

    return sharded


@pytest.mark.slow
def test_a_sharded_run_resumes_and_trains_the_model_that_one_process_does(train, tiny, sharded, tmp_path):
    options = f"--model={tiny('llama_vision')}", "--steps=4", "--limit=8", "--mix=conflict", "--out=run"
    killed = sharded(*options, die_at=3)
    assert (tmp_path / "run" / "state.safetensors").exists(), killed.stderr
    done = sharded(*options, "--gradient-checkpointing")
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "steps-0").read_text().split() == list("01223")
    np.testing.assert_allclose([np.loadtxt(tmp_path / f"held-{rank}")[-1] for rank in "01"], 0.5, atol=0.01)
    alone = train(model=tiny("llama_vision"), steps=4, limit=8, mix="conflict")
    record = modbias.TrainedModel.open(tmp_path / "run").record
    assert (record.sharded, record.losses) == (True, pytest.approx(alone.record.losses, abs=1e-4))
    torch.testing.assert_close(weights(tmp_path / "run"), weights(alone.folder), atol=1e-4, rtol=0)
