"""Aligning the projector before training."""

import signal

import pytest
import torch

from modbias.finetuning import record
from tests.colours import edit_rows
from tests.finetuning.helpers import weights
from tests.processes import WATCHED_CLI


def projector(folder):
    return {name: tensor for name, tensor in weights(folder).items() if "projector" in name}


@pytest.mark.slow
def test_alignment_lowers_the_distance_and_moves_only_the_projector(train, monkeypatch):
    monkeypatch.setattr("modbias.finetuning.methods.sft.SFTTask.rate_limit", lambda *_: 0)
    aligned, plain = (train(out=str(len(m)), method=m, steps=40, learning_rate=0.03) for m in (["otdd"], []))
    before, after = (-point.validation for point in aligned.record.alignment)
    assert after < 0.9 * before and f"from {before:.3f} to {after:.3f}" in repr(aligned)
    untouched = weights(plain.folder)
    assert {n for n, t in weights(aligned.folder).items() if not t.equal(untouched[n])} == set(projector(plain.folder))
    assert not (aligned.folder / record.ALIGNMENT).exists()


def test_every_transport_method_at_once_without_labels_in_half_precision(train, colours, parts):
    unlabelled = edit_rows(
        colours, lambda row: {"media": row["media"], "caption": row["caption"][: 1 + len(row["id"])]}
    )
    result = train(unlabelled, method=["otdd", "ot-entropy", "ot-temporal"], dtype="bfloat16", limit=12, **parts)
    assert result.record.settings.method == ("otdd", "ot", "ot-entropy", "ot-temporal")
    assert torch.tensor(result.record.losses).isfinite().all()


def test_a_killed_run_keeps_its_alignment_and_its_anchor(train, colours, tiny, encoder, python, tmp_path):
    command = WATCHED_CLI, "train", colours, "--model", tiny(), f"--encoder={encoder}", "--out=run"
    command += "--steps=6", "--method=otdd", "--method=ot", "--anchor-weight=100"
    assert python(*command, die_at=3).returncode == -signal.SIGKILL
    assert (done := python(*command)).returncode == 0, done.stderr
    assert (tmp_path / "steps-0").read_text().split() == list("00122345")
    whole = train(steps=6, method=["otdd", "ot"], anchor_weight=100)
    torch.testing.assert_close(weights(tmp_path / "run"), weights(whole.folder), atol=1e-5, rtol=0)
