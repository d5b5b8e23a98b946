import torch

from modbias.vqa.backbones.ban import CountingModule


def test_the_counter_counts_overlapping_boxes_once():
    boxes = torch.tensor([[[0, 0, 0.2, 0.2]] * 2 + [[0.3, 0.3, 0.5, 0.5]] + [[0.6, 0.6, 0.9, 0.9]]])
    counts = CountingModule()(torch.tensor([[20.0, 20, 20, -20], [20, 20, 20, 20]]), boxes.expand(2, -1, -1))
    torch.testing.assert_close(counts, torch.eye(11)[[2, 3]], atol=1e-3, rtol=0)
