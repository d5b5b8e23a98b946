"""What every method owes, on every backbone."""

import pytest
import torch

from modbias.vqa.methods.base import Network
from modbias.vqa.model import Inputs
from modbias.vqa.registry import BACKBONES, METHODS
from tests.vqa.made_up import batch, network

COMBINED = ["rubi+cod", "lmh+gge+cod", "cf-vqa+ssl+css+hint", "adavqa+advreg+d-vqa+scr", "lm+gge-iter+css+cod"]


def train_briefly(net, steps=8):
    """The losses, and the names of the weights that ever had a gradient."""
    optimizer, losses, reached = torch.optim.Adam(net.parameters(), 1e-3), [], set()
    net.train()
    for step in range(steps):
        for loss in net.losses(*batch(step), step / steps):
            optimizer.zero_grad()
            loss.backward()
            assert all(each.grad.isfinite().all() for each in net.parameters() if each.grad is not None)
            reached |= {name for name, each in net.named_parameters() if each.grad is not None and each.grad.any()}
            optimizer.step()
            losses.append(loss.item())
    net.eval()
    return losses, reached


@pytest.mark.parametrize("backbone", BACKBONES)
@pytest.mark.parametrize("method", [*METHODS, *COMBINED])
def test_every_method_trains_every_backbone(method, backbone):
    net, (inputs, labels) = network(method, backbone), batch(99)
    losses, reached = train_briefly(net, 4)
    assert torch.tensor(losses).isfinite().all()
    assert {"model.output.bias", "model.output.parametrizations.weight.original1"} & reached
    if method != "plain":
        assert losses != train_briefly(network("plain", backbone), 4)[0]

    scores, attention = net(inputs)
    torch.testing.assert_close((attention * inputs.region_mask).sum(1), torch.ones(8))
    again = Network(net.model.config).eval()
    again.load_state_dict(net.state_dict())
    torch.testing.assert_close(again(inputs)[0], scores)

    # A prediction depends on nothing else in its batch, and not on padding.
    words, regions = inputs.attention_mask[0].sum(), inputs.region_mask[0].sum()
    alone = Inputs(*(each[:1, :words] for each in inputs[:2]), *(each[:1, :regions] for each in inputs[2:]))
    torch.testing.assert_close(net(alone)[0], scores[:1], atol=1e-4, rtol=1e-4)

    with torch.autocast("cpu", torch.bfloat16):
        mixed = sum(net.train().losses(inputs, labels, 0.9))
    mixed.backward()
    assert mixed.dtype == torch.float32 and mixed.isfinite()


@pytest.mark.parametrize("method", METHODS)
def test_every_weight_of_a_method_learns(method):
    net = network(method, seed=1)
    unreached = {name for name, _ in net.named_parameters() if name.startswith("branches")} - train_briefly(net)[1]
    unused_side = {"cod-language": "vision_map", "cod-vision": "question_map", "cod-released": "_map"}.get(method)
    assert {name for name in unreached if not (unused_side and unused_side in name)} == set()
