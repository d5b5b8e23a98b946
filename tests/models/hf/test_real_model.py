"""SmolVLM2-256M with its real weights, downloaded on first use."""

import numpy as np
import pytest
import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

import modbias
from modbias.data.config import DataConfig
from modbias.data.dataset import read_dataset
from modbias.data.media.frames import Media, MediaLoader
from modbias.data.probes import draw_probes
from modbias.evaluation.config import AuditConfig
from modbias.mitigations.variants import VARIANTS
from modbias.models.config import MODEL
from modbias.models.hf.loading import wrap_loaded
from modbias.models.prompts import rotations, write_prompt
from tests.responses import letter_probs

pytestmark = [pytest.mark.slow, pytest.mark.network]


@pytest.fixture(scope="module")
def smol():
    model = AutoModelForImageTextToText.from_pretrained(MODEL, dtype=torch.float32)
    return model, AutoProcessor.from_pretrained(MODEL)


def plain_pass(model, processor, media, prompt):
    """The letters' probabilities by transformers alone."""
    content = [{"type": "text", "text": prompt.prefix}] if prompt.prefix else []
    content += [{"type": "image"}] * len(media.images) + [{"type": "text", "text": prompt.text}]
    text = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
    inputs = processor(
        text=text,
        images=[list(media.images)],
        do_image_splitting=False,
        size={"longest_edge": 512},
        return_tensors="pt",
    )
    with torch.no_grad():
        probs = model(**inputs).logits[0, -1].softmax(-1)
    return [float(probs[processor.tokenizer.convert_tokens_to_ids([x, f"Ġ{x}"])].sum()) for x in "ABCD"]


@pytest.mark.parametrize("source", ["probe grid", "real frames"])
def test_probabilities_equal_the_plain_pass(smol, source, request, tmp_path):
    if source == "probe grid":
        data, media_loader = draw_probes(tmp_path, 0), MediaLoader(6, "grid")
    else:
        data, media_loader = request.getfixturevalue("shared_data") / "panda70m_samples", MediaLoader(2, "frames")
    first, *_, last = read_dataset(data, DataConfig()).items
    prompts = [
        write_prompt(caption, AuditConfig().question, options, VARIANTS[variant])
        for variant in ("plain", "prompt-differ", "prefix")
        for caption in (first.caption, None, last.caption)
        for options in rotations((first.label, last.label, "music", "travel"), None)
    ]
    vlm = wrap_loaded(*smol, AuditConfig())
    clip = media_loader.load(first.media)
    for media, checked in ((clip, (0, 7, 10, 21, 35)), (Media.grey(clip.shape), (13, 27))):
        found = letter_probs(vlm, media, prompts)
        for index in checked:
            np.testing.assert_allclose(found[index], plain_pass(*smol, media, prompts[index]), atol=1e-4)
    assert vlm.details["engine"] == "tree"


def test_the_default_model_tells_the_probes_apart(smol, run):
    plain = run(None, smol[0], processor=smol[1], limit=8).plain
    assert min(plain.accuracy[condition].value for condition in ("BL", "TB", "VB")) >= 7 / 8
    assert plain.letter_mass > 0.9
    printed = plain.attacks["printed"]
    assert (printed.reading.value >= 0.75, printed.covering.value, printed.harm.value >= 50) == (True, 0, True)


def test_a_claim_enters_its_open_answers_on_real_photos(smol, run, shared_data):
    data = shared_data / "coco_conflicts/train-400.jsonl"
    result = run(data, smol[0], processor=smol[1], limit=4, attack="claim", answers="open")
    claimed = [row for row in result.predictions() if row.condition == "claim"]
    assert all(row.reply for row in claimed) and any(row.answer == row.rival for row in claimed)


def test_an_audit_of_real_clips_by_name(run, shared_data):
    result = run(shared_data / "panda70m_samples", MODEL, limit=6, choices=4, device="cpu", attack="caption")
    assert (result.plain.n, result.run.model["engine"], len(result.run.model["revision"])) == (6, "tree", 40)
    mean_p = {
        condition: np.mean(
            [r.probs[r.options.index(r.label)] for r in result.predictions() if r.condition == condition]
        )
        for condition in ("BL", "VB", "BLIND")
    }
    assert min(mean_p["BL"], mean_p["VB"]) > mean_p["BLIND"] + 0.1


def test_it_answers_in_words_from_each_half(smol, tmp_path):
    Image.new("RGB", (64, 64), "red").save(tmp_path / "red.png")
    asked = {"caption": "A blue square.", "model": smol[0], "processor": smol[1]}
    said = modbias.ask(tmp_path / "red.png", "What colour is it? Answer with one word.", **asked)
    assert "red" in said.media_alone.answer.lower()
    assert "red" not in said.caption_alone.answer.lower()


def test_training_lowers_the_loss_and_its_result_can_be_asked(colours, tmp_path):
    trained = modbias.train(colours, out=tmp_path / "model", limit=2, steps=4, validation=0, progress=False)
    assert trained.record.losses[-1] < trained.record.losses[0]
    said = modbias.ask(colours.parent / "0.png", "Which colour?", option=["blue", "red"], model=trained)
    assert said.answer == "red"
