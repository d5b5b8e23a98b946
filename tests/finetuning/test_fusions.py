"""One contract for every fusion, on tiny models of real classes."""

import json
from itertools import groupby

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import modbias
from modbias.finetuning.model import TrainableModel
from modbias.models.fusions import FUSIONS
from modbias.models.hf import generation
from modbias.models.hf.fused import TokenizedExample
from tests.colours import edit_rows
from tests.finetuning.helpers import PROMPTS, loaded, noise, probs
from tests.responses import letter_probs, say

FAMILIES = [
    ("smolvlm", "grid"),
    pytest.param("video_llava", "video", marks=pytest.mark.slow),
    pytest.param("video_llama", "video", marks=pytest.mark.slow),
]


@pytest.fixture
def clips(colours):
    for picture in colours.parent.glob("*.png"):
        still = Image.open(picture)
        still.save(picture.with_suffix(".gif"), save_all=True, append_images=[Image.new("RGB", still.size, "white")])
    return edit_rows(colours, lambda row: row | {"media": row["media"].replace("png", "gif")})


@pytest.fixture
def models(monkeypatch):
    """Each model that training makes, with its weights at the start."""
    made = []

    def recorded(*given):
        model = TrainableModel(*given)
        made.append((model, {name: each.detach().clone() for name, each in model.named_parameters()}))
        return model

    monkeypatch.setattr("modbias.finetuning.loading.TrainableModel", recorded)
    return made


@pytest.mark.parametrize(("family", "layout"), FAMILIES)
@pytest.mark.parametrize("fusion", FUSIONS)
def test_contract(train, tiny, clips, models, fusion, family, layout, monkeypatch):
    options = {"fusion": fusion, "layout": layout, "objective": ("answering", "captioning"), "learning_rate": 0.01}
    result = train(clips, model=tiny(family), limit=8, **options)
    ((model, before),) = models
    # Weight decay alone would move a tensor by less than this.
    moved = {name for name, each in model.named_parameters() if (each - before[name]).abs().max() > 5e-4}
    assert moved == {name for name, each in model.named_parameters() if each.requires_grad}
    parts = {"lora_", "modules_to_save", "tower", "vision"}
    assert {part for part in parts if any(part in name for name in moved)} == {"lora_", "modules_to_save"}

    saved, media = loaded(result.folder, layout), noise(layout)
    packed = torch.tensor(letter_probs(saved, media, PROMPTS)).log()
    assert saved.details["engine"] == "fused-tree"
    saved.engines = ["plain"]
    torch.testing.assert_close(torch.tensor(letter_probs(saved, media, PROMPTS)).log(), packed, atol=1e-3, rtol=0)

    runner = saved.runner
    inputs = runner.whole(media, PROMPTS[0])
    features, prompt = runner.features([runner.picture(media)], [inputs])[0], inputs["input_ids"][0].tolist()
    with torch.no_grad():
        (as_trained,) = model.fused.logits([TokenizedExample(features, prompt)])
        torch.testing.assert_close(runner.chat.letters(as_trained)[0, :3], packed[0], atol=1e-3, rtol=0)
        # No answer reaches the visual tokens: what comes before each answer token does not depend on it.
        short, one, other = (
            model.fused.logits([TokenizedExample(features, prompt, a)])[0] for a in ([40], [40, 41, 42], [50] * 9)
        )
        torch.testing.assert_close((short[:1], other[:1], one[:2]), (as_trained, as_trained, short), atol=1e-4, rtol=0)
        assert not torch.allclose(one[1], other[1], atol=1e-2)
        generated = runner.model.generate(
            **inputs, max_new_tokens=3, do_sample=False, output_logits=True, return_dict_in_generate=True
        )
        (forced,) = model.fused.logits(
            [TokenizedExample(features, prompt, generated.sequences[0, len(prompt) : -1].tolist())]
        )
        torch.testing.assert_close(torch.cat(generated.logits), forced, atol=1e-3, rtol=0)

    monkeypatch.setattr(generation, "MAX_TOKENS", 4)
    assert say(saved, media, PROMPTS[0], 1e-9) == say(saved, media, PROMPTS[0], 0)


@pytest.mark.slow
@pytest.mark.parametrize(("fusion", "same"), [("mlp", True), ("cross-attention", True), ("ivtp", False)])
def test_a_new_projector_starts_as_the_identity(train, tiny, fusion, same):
    media, result = noise("grid"), train(fusion=fusion, learning_rate=1e-12)
    before, after = (torch.tensor(letter_probs(loaded(folder), media, PROMPTS)) for folder in (tiny(), result.folder))
    assert torch.allclose(before, after, rtol=1e-3) == same


def test_cross_attention_makes_the_visual_tokens_depend_on_the_prompt_but_not_its_order():
    fusion, visual, text = FUSIONS["cross-attention"](32), torch.randn(4, 32), torch.randn(6, 32)
    torch.nn.init.normal_(fusion.attention.out_proj.weight)
    torch.testing.assert_close(fusion(visual, text), fusion(visual, text.flip(0)), atol=1e-4, rtol=0)
    assert not torch.allclose(fusion(visual, text), fusion(visual, text[:3]), atol=0.1)


@given(st.integers(0, 5), st.integers(1, 80), st.integers(1, 80))
def test_interleaving_is_even_and_keeps_both_orders(before, visual, text):
    kinds = [False] * before + [True] * visual + [False] * text
    order = FUSIONS["ivtp"](1).order(kinds)
    assert order[: before + 1] == list(range(before + 1))
    assert sorted(order[before:], key=lambda place: not kinds[place]) == list(range(before, len(kinds)))
    for kind, run in groupby(kinds[place] for place in order[before:]):
        assert len(list(run)) <= (visual // text if kind else text // visual) + 1


def test_ivtp_reads_its_prefix_first_and_leaves_the_templates_end_alone(train):
    saved, media = loaded(train(fusion="ivtp").folder), noise("grid")
    runner = saved.runner
    inputs = runner.whole(media, PROMPTS[0])
    (tokens,), _ = runner.fused._numbered(
        [TokenizedExample(runner.features([runner.picture(media)], [inputs])[0], inputs["input_ids"][0].tolist())]
    )
    text = "".join("#" if token < 0 else runner.chat.processor.decode([token]) for token in tokens)
    assert text.startswith("<s>User: Please pay equal attention to both textual and visual content.#Cap")
    assert text.endswith("</s>Assistant:")
    assert "#" in text[-25:]


@pytest.mark.slow
@pytest.mark.parametrize("family", ["qwen", "gemma"])
def test_a_model_with_its_own_positions_or_masks_trains_through_its_own_pass(train, tiny, models, family):
    result = train(model=tiny(family), objective=("answering", "captioning"), learning_rate=0.01)
    ((model, before),) = models
    assert not model.packs
    assert all(not each.equal(before[name]) for name, each in model.named_parameters() if each.requires_grad)
    media = noise("grid")
    assert letter_probs(loaded(result.folder), media, PROMPTS) != letter_probs(loaded(tiny(family)), media, PROMPTS)
    with pytest.raises(modbias.InputError, match="Use --fusion mlp"):
        train(model=tiny(family), fusion="ivtp", out="other")


@pytest.mark.slow
@pytest.mark.parametrize("fusion", ["ivtp", "cross-attention"])
def test_peft_alone_cannot_load_a_model_without_its_fusion(train, run, colours, parts, fusion):
    result = train(fusion=fusion, **parts)
    assert not (result.folder / "adapter_config.json").exists()
    assert result.record.objectives == ("answering", "captioning")
    assert run(colours, result, limit=2).run.model["training"]["fusion"] == fusion


@pytest.mark.parametrize("is_saved", [True, False], ids=["saved", "version 0.1"])
def test_ivtp_is_audited_with_the_lead_that_it_was_trained_with(train, run, colours, tmp_path, monkeypatch, is_saved):
    lead, file = FUSIONS["ivtp"].lead, train(fusion="ivtp", steps=1, limit=8).folder / "modbias.json"
    metadata = json.loads(file.read_text())
    assert metadata.pop("lead") == lead == "Please pay equal attention to both textual and visual content."
    before = probs(run(colours, file.parent, limit=2, orders=1, out=tmp_path / "before"))
    if not is_saved:
        file.write_text(json.dumps(metadata))
    monkeypatch.setattr(FUSIONS["ivtp"], "lead", "Look first.")
    assert probs(run(colours, file.parent, limit=2, orders=1, out=tmp_path / "after")).equal(before)
    file.write_text(json.dumps(metadata | {"lead": "Look first."}))
    assert not probs(run(colours, file.parent, limit=2, orders=1, out=tmp_path / "reworded")).equal(before)
