import torch

from modbias.vqa.backbones.smrl import CHUNKS, Block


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
