"""The terms that `--method ot` adds to the loss."""

from pathlib import Path

import pytest
import torch

from modbias.data.items import Item
from modbias.data.media.frames import Shape
from modbias.data.probes import draw_probes
from modbias.data.sampling import Sample
from modbias.finetuning.methods import joint_loss
from modbias.finetuning.methods.joint_loss import entropy_share, frame_times
from modbias.finetuning.model import TrainableModel
from tests.finetuning.helpers import weights


def test_entropy_runs_from_sure_to_even():
    assert entropy_share(torch.tensor([[0.0, -torch.inf, -torch.inf]])) == 0
    assert entropy_share(torch.tensor([[2.0, 2.0, 2.0]])) == pytest.approx(1)


@pytest.mark.parametrize(
    ("shape", "cells", "tokens", "frames"),
    [
        (Shape(1, 200, 100), 4, 16, [0, 0, 1, 1] * 2 + [2, 2, 3, 3] * 2),
        (Shape(1, 200, 300), 6, 6, [0, 1, 2, 3, 4, 5]),
        (Shape(1, 400, 300), 6, 12, [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5]),
        (Shape(3, 10, 10), 1, 6, [0, 0, 1, 1, 2, 2]),
        (Shape(1, 10, 10), 1, 4, None),
    ],
)
def test_each_visual_token_has_its_frames_time(shape, cells, tokens, frames):
    times = frame_times(Sample(Item(id="a", media=Path("a")), "", shape, "", cells), tokens)
    count = max(cells, shape.frames)
    assert times is None if frames is None else times.tolist() == pytest.approx([(n + 0.5) / count for n in frames])


@pytest.mark.slow
def test_the_joint_loss_is_its_three_terms(train):
    plain = train(out="plain", steps=1).record.losses[0]
    small, large = (train(out=str(beta), steps=1, method="ot", ot_weight=beta).record.losses[0] for beta in (1, 3))
    assert 0 < small - plain < 4 and large - plain == pytest.approx(3 * (small - plain), abs=1e-4)
    free, held = (
        train(out=f"held {gamma}", steps=12, method="ot", ot_weight=0, anchor_weight=gamma) for gamma in (0, 1000)
    )
    assert held.record.losses[0] == pytest.approx(free.record.losses[0])
    sizes = [sum(t.square().sum() for n, t in weights(each.folder).items() if "lora_B" in n) for each in (free, held)]
    assert sizes[1] < sizes[0] / 4


def test_only_true_captions_draw_the_visual_tokens(train, drawn, monkeypatch):
    texts, epsilons, embed = [], [], TrainableModel.embed
    monkeypatch.setattr(TrainableModel, "embed", lambda model, text: texts.append(text) or embed(model, text))
    monkeypatch.setattr(joint_loss, "transport_cost", lambda cost, epsilon: epsilons.append(epsilon) or cost.mean())
    train(method="ot-entropy", mix="hard")
    items = [example.sample.item for example in drawn if example.kind == "conflicting"]
    assert len(texts) == 6 and all(
        text.startswith(f"Picture {item.media.stem} is") and text == item.caption
        for text, item in zip(texts, items, strict=True)
    )
    assert len(set(epsilons)) == 6 and all(0.01 <= epsilon <= 0.2 for epsilon in epsilons)


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["grid", "frames"])
def test_the_temporal_cost_applies_to_clips_alone(train, colours, tmp_path, layout):
    def first_loss(data, method):
        options = {"method": method, "steps": 1, "limit": 4, "validation": 0, "layout": layout, "frames": 4}
        return train(data, out=f"{data.stem}-{method}", **options).record.losses[0]

    clips = draw_probes(tmp_path / "probes", 0)
    assert first_loss(clips, "ot-temporal") > first_loss(clips, "ot")
    assert first_loss(colours, "ot-temporal") == first_loss(colours, "ot")
