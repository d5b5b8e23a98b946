"""An audit's vision features on disk."""

import pytest
import torch

from modbias import InputError
from modbias.evaluation.config import AuditConfig
from modbias.models.hf.feature_cache import BoundedCache, FeatureCache
from modbias.models.hf.loading import find_checkpoint
from modbias.models.hf.vision import VisionEncoder
from tests import tiny_models
from tests.models.hf.helpers import CLIPS, PROMPTS
from tests.responses import letter_probs, say

KILOBYTE = {"values": torch.zeros(230)}  # with its header


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MODBIAS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def encoded(monkeypatch):
    pictures, run = [], VisionEncoder._run
    monkeypatch.setattr(VisionEncoder, "_run", lambda encoder, rows: pictures.extend(rows) or run(encoder, rows))
    return pictures


def kept(model):
    return find_checkpoint(str(model), AuditConfig(device="cpu")).load(keep_features=True)


@pytest.mark.parametrize("build", [tiny_models.llava, tiny_models.gemma, tiny_models.qwen_deep])
def test_a_second_load_skips_the_tower_for_options_and_for_words(build, tmp_path, encoded):
    model = tiny_models.save(tmp_path / "model", build)
    first = letter_probs(kept(model), CLIPS[2], PROMPTS[:2])
    assert letter_probs(kept(model), CLIPS[2], PROMPTS[:2]) == first
    say(kept(model), CLIPS[2], PROMPTS[0])
    assert len(encoded) == 1


def test_other_weights_and_damaged_files_are_encoded_again(model, folder, encoded):
    first = letter_probs(kept(model), CLIPS[0], PROMPTS[:1])
    (file,) = folder.glob("features/*/*")
    file.write_bytes(file.read_bytes()[:50])
    assert letter_probs(kept(model), CLIPS[0], PROMPTS[:1]) == first
    assert letter_probs(kept(tiny_models.save(model)), CLIPS[0], PROMPTS[:1]) != first
    assert len(encoded) == 3


@pytest.mark.slow
def test_an_audit_keeps_features_unless_told_not_to(run, colours, model, tmp_path, encoded):
    options = {"choices": 2, "orders": 1, "limit": 4}
    run(colours, model, out=tmp_path / "first", **options)
    pictures = len(encoded)
    run(colours, model, out=tmp_path / "second", **options)
    assert len(encoded) == pictures > 0
    run(colours, model, out=tmp_path / "third", keep_features=False, **options)
    assert len(encoded) == 2 * pictures


def test_the_least_recently_used_files_of_any_model_give_way(folder, monkeypatch):
    monkeypatch.setenv("MODBIAS_CACHE_GB", "10.5e-6")
    old, training = BoundedCache("one model"), FeatureCache("one model")
    training["t"] = KILOBYTE
    for name in "0123456789":
        old[name] = KILOBYTE
    old.get("0")
    new = BoundedCache("another")
    new["a"] = KILOBYTE
    assert [name for name in "t0123456789" if old.get(name)] == list("t03456789")
    assert new.get("a")
    assert sum(file.stat().st_size for file in folder.glob("features/*/*")) <= 10_500


def test_data_larger_than_the_cache_keeps_its_start(monkeypatch):
    monkeypatch.setenv("MODBIAS_CACHE_GB", "3.5e-6")
    cache = BoundedCache("model")
    for name in "012345":
        cache[name] = KILOBYTE
    assert [name for name in "012345" if cache.get(name)] == list("012")


def test_a_cache_that_cannot_be_written_is_done_without(model, folder):
    folder.write_text("a file")
    assert letter_probs(kept(model), CLIPS[0], PROMPTS[:1])


@pytest.mark.parametrize("limit", ["5 GB", "-1", "nan"])
def test_a_limit_that_is_no_size_is_refused(limit, monkeypatch):
    monkeypatch.setenv("MODBIAS_CACHE_GB", limit)
    with pytest.raises(InputError, match="MODBIAS_CACHE_GB cannot be"):
        BoundedCache("model")
