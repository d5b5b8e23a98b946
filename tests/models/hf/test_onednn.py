"""oneDNN's products equal torch's own."""

import pytest
import torch
from torch.nn import functional

from modbias.models.hf.onednn import OneDNN

pytestmark = pytest.mark.skipif(not hasattr(torch.ops.mkldnn, "_linear_pointwise"), reason="torch lacks oneDNN")


def routed(function, *arguments, **options):
    with torch.no_grad(), OneDNN():
        return function(*arguments, **options)


@pytest.mark.parametrize("shape", [(256,), (1, 256), (3, 5, 256), (2, 0, 256)])
@pytest.mark.parametrize("bias", [True, False])
def test_a_linear_layer_gives_the_same_every_time(shape, bias):
    torch.manual_seed(0)
    layer, rows = torch.nn.Linear(256, 300, bias), torch.randn(*shape[::-1]).permute(*range(len(shape))[::-1])
    torch.testing.assert_close(routed(layer, rows), layer(rows))
    assert routed(layer, rows).equal(routed(layer, rows))


@pytest.mark.parametrize("mask", [None, "bool", "float", "causal"])
@pytest.mark.parametrize("key_heads", [4, 2])
def test_attention_gives_the_same(mask, key_heads):
    torch.manual_seed(0)
    query, key, value = torch.randn(2, 4, 260, 8), torch.randn(2, key_heads, 300, 8), torch.randn(2, key_heads, 300, 8)
    seen = torch.rand(2, 1, 260, 300) < 0.5
    options = {"attn_mask": {"bool": seen, "float": seen.float().log()}.get(mask), "is_causal": mask == "causal"}
    options |= {"enable_gqa": True, "scale": 0.2}
    attend = functional.scaled_dot_product_attention
    torch.testing.assert_close(routed(attend, query, key, value, **options), attend(query, key, value, **options))


@pytest.mark.parametrize("frozen", [(), ("weight",), ("weight", "bias")])
def test_gradients_are_the_same(frozen):
    torch.manual_seed(0)
    layer, rows = torch.nn.Linear(256, 300), torch.randn(2, 3, 256, requires_grad=True)
    for name in frozen:
        layer.get_parameter(name).requires_grad_(False)
    wanted = [rows, *(each for each in layer.parameters() if each.requires_grad)]
    with OneDNN():
        output = layer(rows)
    for loss in (torch.sum, torch.linalg.norm):
        found = torch.autograd.grad(loss(output), wanted, retain_graph=True)
        torch.testing.assert_close(found, torch.autograd.grad(loss(layer(rows)), wanted))
