"""Nearest captions, and the encoders that find them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modbias import InputError
from modbias.conflict_data import negatives
from modbias.models.config import ENCODER, MODEL
from modbias.models.hf.text_encoder import load_encoder
from tests.conflict_data.helpers import sample


@given(st.lists(st.tuples(*[st.integers(0, 2)] * 2, st.integers(0, 30)), max_size=12))
def test_the_nearest_caption_of_another_label_and_group(rows):
    samples = [sample(n, str(label), group=str(group), caption=str(at)) for n, (label, group, at) in enumerate(rows)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(negatives, "BLOCK", 5)
        found = negatives.nearest_captions(
            samples, lambda texts: np.array([[np.cos(int(t) / 10), np.sin(int(t) / 10)] for t in texts]), 0
        )
    for number, row in enumerate(rows):
        gaps = [abs(other[2] - row[2]) for other in rows if all(map(int.__ne__, row, other))]
        chosen = rows[int(found[str(number)].id)] if gaps else None
        assert (str(number) in found) == bool(gaps)
        assert not chosen or (all(map(int.__ne__, row, chosen)) and abs(chosen[2] - row[2]) == min(gaps))


@pytest.mark.slow
@pytest.mark.network
@pytest.mark.parametrize("name", [ENCODER, "google/siglip-base-patch16-224"])
def test_real_encoders_find_like_meanings_whatever_shares_the_batch(name):
    embed, texts = load_encoder(name, "cpu"), ["a puppy plays", "a young dog is playing", "stock prices fell " * 200]
    vectors = embed(texts)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.1
    assert embed(texts[:1])[0] == pytest.approx(vectors[0], abs=1e-5) and np.linalg.norm(vectors[0]) == pytest.approx(1)


@pytest.mark.network
def test_a_model_that_encodes_no_text_is_refused():
    with pytest.raises(InputError, match="Give --encoder"):
        load_encoder(MODEL, "cpu")
