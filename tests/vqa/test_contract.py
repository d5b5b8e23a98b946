"""What every method owes, on every backbone."""

import pytest
import torch

from modbias import InputError
from modbias.vqa.backbones.ban import CountingModule
from modbias.vqa.backbones.smrl import CHUNKS, Block
from modbias.vqa.methods.base import Network
from modbias.vqa.model import Inputs
from modbias.vqa.registry import BACKBONES, METHODS, method_classes, method_names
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


@pytest.mark.parametrize("backbone", BACKBONES)
def test_a_backbone_uses_both_sides_and_keeps_the_question_apart(backbone):
    model, inputs, other = network(backbone=backbone).model, batch(0)[0], batch(1)[0]
    (encoded, logits), (swapped, seen) = model(inputs), model(inputs._replace(features=other.features))
    torch.testing.assert_close(swapped.question, encoded.question, atol=0, rtol=0)
    assert not torch.equal(seen, logits)
    assert not torch.equal(model(inputs._replace(tokens=other.tokens))[1], logits)
    hidden = inputs._replace(features=inputs.features + 9 * ~inputs.region_mask[..., None])
    torch.testing.assert_close(model(hidden)[1], logits)


def test_block_fusion_equals_its_plain_form():
    torch.manual_seed(0)
    block, question, regions = Block(3, 4, 2, 5), torch.randn(1, 3), torch.randn(1, 1, 4)
    chunks = []
    for n, sides in enumerate(
        zip(block.question(question).view(CHUNKS, 2), block.region(regions).view(CHUNKS, 2), strict=True)
    ):
        asked, shown = (
            factor[n, ..., :2] @ side + factor[n, ..., 2] for factor, side in zip(block.factors, sides, strict=True)
        )
        fused = (asked * shown).sum(0)
        root = fused.sign() * fused.abs().sqrt()
        chunks.append(root / root.norm())
    torch.testing.assert_close(block(question, regions)[0, 0], block.output(torch.cat(chunks)), atol=1e-3, rtol=0)


def test_the_counter_counts_overlapping_boxes_once():
    boxes = torch.tensor([[[0, 0, 0.2, 0.2]] * 2 + [[0.3, 0.3, 0.5, 0.5]] + [[0.6, 0.6, 0.9, 0.9]]])
    counts = CountingModule()(torch.tensor([[20.0, 20, 20, -20], [20, 20, 20, 20]]), boxes.expand(2, -1, -1))
    torch.testing.assert_close(counts, torch.eye(11)[[2, 3]], atol=1e-3, rtol=0)


def test_methods_have_one_spelling_and_bring_their_base():
    assert method_names("CoD + gge+lmh") == ["lmh", "gge", "cod"]
    kinds = {method: [kind.__name__ for kind in method_classes(method)] for method in ("css", "plain+css")}
    assert kinds == {"css": ["LearnedMixinEntropy", "Css"], "plain+css": ["Method", "Css"]}


@pytest.mark.parametrize("method", ["lm+lmh", "rubi+gge", "gge+cod-released", "ssl+d-vqa", "cod+cod-vision"])
def test_methods_that_set_the_same_thing_do_not_combine(method):
    with pytest.raises(InputError, match="do not combine"):
        method_names(method)
