"""The vision features on disk."""

import shutil

import pytest
import torch

from modbias import InputError
from modbias.models.hf import runner
from tests.finetuning.helpers import probs, weights


@pytest.fixture
def batches(monkeypatch, tmp_path):
    """The size of each batch that reaches the vision tower, from an empty cache."""
    monkeypatch.setenv("MODBIAS_CACHE", str(tmp_path / "cache"))
    sizes, extract = [], runner.extract_features
    monkeypatch.setattr(runner, "extract_features", lambda *x: sizes.append(len(x[1]["input_ids"])) or extract(*x))
    return sizes


@pytest.mark.slow
def test_vision_features_are_computed_once_for_every_fusion_and_audit(train, run, colours, batches, tmp_path):
    train(epochs=2, limit=8)
    assert len(batches) == 8 + 1  # and grey
    result = train(epochs=1, limit=8, out="other", fusion="ivtp")
    assert len(batches) == 9
    fresh = probs(run(colours, result, limit=8, out=tmp_path / "fresh", attack="caption"))
    batches.clear()
    kept = run(colours, result, limit=8, keep_features=True, attack="caption")
    assert (kept.run.model["engine"], probs(kept).equal(fresh), batches) == ("fused-tree", True, [])


@pytest.mark.slow
def test_training_takes_the_features_that_an_audit_has_stored(train, run, colours, batches, tmp_path):
    first = train(steps=1, limit=8, mix="conflict")
    shutil.rmtree(tmp_path / "cache")
    run(colours, first, limit=8, orders=1, keep_features=True, attack="caption")
    batches.clear()
    second = train(steps=1, limit=8, mix="conflict", out="second")
    assert not batches
    torch.testing.assert_close(weights(second.folder), weights(first.folder), atol=1e-5, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize(("family", "divides"), [("llava", True), ("qwen", True), ("lfm", False)])
def test_batches_change_no_result(train, run, colours, tiny, batches, monkeypatch, tmp_path, family, divides):
    options = {"model": tiny(family), "steps": 1, "limit": 8, "mix": "conflict"}
    singly = train(**options)
    exact = probs(run(colours, singly, limit=8, orders=1, attack="caption", out=tmp_path / "singly"))
    shutil.rmtree(tmp_path / "cache")
    batches.clear()
    monkeypatch.setattr(runner, "batch_size", lambda _: 16_384)  # as on an accelerator
    batched = train(**options, out="batched")
    assert (batches[0] > 2, 1 not in batches) == (True, divides)
    assert batched.record.losses == pytest.approx(singly.record.losses, abs=1e-4)
    if family == "llava":
        batches.clear()
        audit = run(colours, singly, limit=8, orders=1, attack="caption")
        assert (audit.run.model["engine"], max(batches) > 2) == ("fused-tree", True)
        torch.testing.assert_close(probs(audit), exact, atol=1e-4, rtol=0)


def test_a_disk_too_small_for_the_features_is_named_at_once(train, monkeypatch, tmp_path):
    monkeypatch.setenv("MODBIAS_CACHE", str(tmp_path / "cache"))
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(InputError, match="Set MODBIAS_CACHE"):
        train()
