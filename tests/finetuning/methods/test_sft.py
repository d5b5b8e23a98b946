"""Supervised fine-tuning."""

import pytest
import torch

from modbias import InputError
from modbias.training.trainer import Trainer
from tests.colours import edit_rows
from tests.finetuning.helpers import weights


def test_captioning_needs_no_labels_and_learns(train, colours):
    unlabelled = edit_rows(colours, lambda row: {"media": row["media"], "captions": ["aaaa", "aaaa."]})
    result = train(unlabelled, steps=30, learning_rate=0.01)
    assert result.record.objectives == ("captioning",)
    assert result.record.losses[-1] < 0.7 * result.record.losses[0]
    assert result.record.curve[-1].details["captioning"] > 0.5


@pytest.mark.slow
def test_accumulation_equals_a_larger_batch(train):
    options = {"fusion": "cross-attention", "trust": "even"}
    whole, parts = (train(out=str(n), batch_size=4 // n, accumulation=n, **options) for n in (1, 2))
    assert parts.record.losses == pytest.approx(whole.record.losses, abs=1e-4)
    torch.testing.assert_close(weights(parts.folder), weights(whole.folder), atol=1e-4, rtol=0)


def test_a_text_that_is_too_long_is_named_before_training(train, colours, monkeypatch):
    monkeypatch.setattr(Trainer, "step", None)
    with pytest.raises(InputError, match=r"item 'i5'.*past the model's limit"):
        train(edit_rows(colours, lambda row: row | {"caption": "x" * (3000 if row["id"] == "i5" else 1)}), epochs=1)
