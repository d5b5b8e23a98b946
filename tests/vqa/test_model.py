import pytest
import torch

from modbias.vqa.registry import BACKBONES
from tests.vqa.made_up import batch, network


@pytest.mark.parametrize("backbone", BACKBONES)
def test_a_backbone_uses_both_sides_and_keeps_the_question_apart(backbone):
    model, (inputs, _), (other, _) = network(backbone=backbone).model, batch(0), batch(1)
    (encoded, logits), (swapped, seen) = model(inputs), model(inputs._replace(features=other.features))
    torch.testing.assert_close(swapped.question, encoded.question, atol=0, rtol=0)
    assert not torch.equal(seen, logits)
    assert not torch.equal(model(inputs._replace(tokens=other.tokens))[1], logits)
    hidden = inputs._replace(features=inputs.features + 9 * ~inputs.region_mask[..., None])
    torch.testing.assert_close(model(hidden)[1], logits)
