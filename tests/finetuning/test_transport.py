"""Optimal transport: values against exact ones, and the two methods of training that use it."""

import signal
from itertools import permutations
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from modbias import InputError
from modbias.data.items import Item
from modbias.data.media.frames import Shape
from modbias.data.probes import draw_probes
from modbias.data.sampling import Sample
from modbias.finetuning import record
from modbias.finetuning.methods import joint_loss
from modbias.finetuning.methods.joint_loss import entropy_share, frame_times
from modbias.finetuning.methods.transport import dataset_distance, distances, transport_cost
from modbias.finetuning.model import TrainableModel
from modbias.utils import environment
from tests.colours import edit_rows
from tests.finetuning.conftest import weights
from tests.processes import WATCHED_CLI


def points(seed, *sizes):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(size, 3, generator=generator) for size in sizes]


def by_trying_all(cost):
    """Between equally many points, the best plan is a permutation."""
    return min(cost[range(len(cost)), order].mean() for order in map(list, permutations(range(len(cost)))))


@given(st.integers(0, 1000), st.integers(1, 5))
def test_sinkhorn_lies_just_above_exact_transport(seed, size):
    cost = distances(*points(seed, size, size))
    best = float(by_trying_all(cost))
    assert float(transport_cost(cost)) == pytest.approx(best, abs=1e-6)
    # A permutation is log(size) from independence, and no plan is further.
    assert best - 2e-3 <= transport_cost(cost, 0.05) <= best + 0.05 * torch.tensor(size).log() + 2e-3


def test_unequal_sets_are_equal_ones_repeated():
    cost = distances(*points(0, 2, 6))
    assert float(transport_cost(cost, 0.005)) == pytest.approx(float(by_trying_all(cost.repeat(3, 1))), abs=0.005)


def test_the_gradient_is_that_of_the_value():
    cost = distances(*points(1, 4, 3)).double().requires_grad_()
    assert torch.autograd.gradcheck(lambda cost: transport_cost(cost, 0.3), cost, eps=1e-3, atol=2e-3)


def test_the_data_set_distance_against_its_definition():
    one, other = points(2, 4, 4)

    def between(first, second):
        cost, halves = distances(first, second), (slice(0, 2), slice(2, 4))
        of_classes = torch.tensor([[by_trying_all(cost[a, b]) for b in halves] for a in halves])
        return by_trying_all(cost + of_classes.kron(torch.ones(2, 2)))

    assert float(dataset_distance(one, other, [2, 2], 0.01)) == pytest.approx(float(between(one, other)), abs=0.02)
    assert float(dataset_distance(one, one, [1, 3])) == pytest.approx(0, abs=1e-6)
    # The same points, grouped into other classes, are another data set.
    assert dataset_distance(one, one[[0, 2, 1, 3]], [2, 2]) > 0.1


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("seen", "words"), [(1, 1), (1, 5), (6, 1), (6, 5)])
def test_losses_stay_finite(dtype, seen, words):
    visual, text = ((each * 1e4).to(dtype) for each in points(3, seen, words))
    text[-1] = 0  # the embedding of padding
    visual.requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        loss = transport_cost(distances(visual, text), 0.01) + dataset_distance(
            visual, text[-1:].expand(seen, 3), [seen]
        )
    loss.backward()
    assert loss.dtype == torch.float32 and loss.isfinite() and visual.grad.isfinite().all()


def test_a_broken_cost_gives_a_broken_loss():
    assert not any(transport_cost(torch.full((2, 2), torch.nan), epsilon).isfinite() for epsilon in (0, 1))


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


def projector(folder):
    return {name: tensor for name, tensor in weights(folder).items() if "projector" in name}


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


@pytest.mark.parametrize("layout", ["grid", "frames"])
def test_the_temporal_cost_applies_to_clips_alone(train, colours, tmp_path, layout):
    def first_loss(data, method):
        options = {"method": method, "steps": 1, "limit": 4, "validation": 0, "layout": layout, "frames": 4}
        return train(data, out=f"{data.stem}-{method}", **options).record.losses[0]

    clips = draw_probes(tmp_path / "probes", 0)
    assert first_loss(clips, "ot-temporal") > first_loss(clips, "ot")
    assert first_loss(colours, "ot-temporal") == first_loss(colours, "ot")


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
    result = train(unlabelled, method=["otdd", "ot-entropy", "ot-temporal"], dtype="bfloat16", **parts)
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


@pytest.mark.parametrize(("method", "extra"), [("otdd", "ot"), ("ot-entropy", "ot")])
def test_a_missing_extra_gives_the_line_that_installs_it(train, monkeypatch, tmp_path, method, extra):
    monkeypatch.setattr(environment, "find_spec", lambda module: None)
    with pytest.raises(InputError, match=rf"pip install 'modbias\[{extra}\]'"):
        train(method=method)
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "magic"}, "Choose from otdd"),
        ({"ot_weight": 1}, "Add --method ot"),
        ({"method": "ot-temporal", "full_resolution": True}, "--layout frames"),
        ({"method": ["grpo", "ot"]}, "no other method"),
        ({"method": "grpo", "fusion": "ivtp"}, "mlp fusion"),
        ({"method": "grpo", "mix": "matching"}, "under conflict"),
    ],
)
def test_options_that_do_not_fit(train, options, message):
    with pytest.raises(InputError, match=message):
        train(**options)
