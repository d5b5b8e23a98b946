"""The vision features on disk."""

import shutil

import pytest

from modbias import InputError
from modbias.finetuning import encoding
from tests.finetuning.helpers import probs


@pytest.mark.slow
def test_vision_features_are_computed_once_for_every_fusion_and_audit(train, run, colours, monkeypatch, tmp_path):
    monkeypatch.setenv("MODBIAS_CACHE", str(tmp_path / "cache"))
    calls, extract = [], encoding.extract_features
    monkeypatch.setattr(encoding, "extract_features", lambda *given: calls.append(1) or extract(*given))
    train(epochs=2, limit=8)
    assert len(calls) == 8 + 1  # and grey
    result = train(epochs=1, limit=8, out="other", fusion="ivtp")
    assert len(calls) == 9
    fresh = probs(run(colours, result, limit=8, out=tmp_path / "fresh"))
    monkeypatch.setattr("modbias.models.hf.runner.extract_features", None)
    kept = run(colours, result, limit=8, keep_features=True)
    assert (kept.run.model["engine"], probs(kept).equal(fresh)) == ("fused-tree", True)


def test_a_disk_too_small_for_the_features_is_named_at_once(train, monkeypatch, tmp_path):
    monkeypatch.setenv("MODBIAS_CACHE", str(tmp_path / "cache"))
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(InputError, match="Set MODBIAS_CACHE"):
        train()
