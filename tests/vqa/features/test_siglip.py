import numpy as np
import pytest
import torch
from PIL import Image
from transformers import AutoImageProcessor, SiglipVisionModel

from modbias import vqa
from modbias.models.config import SIGLIP
from modbias.vqa.features.siglip import Siglip
from modbias.vqa.features.sources import GRID, SIDE
from tests.vqa.made_up import records, write_pair


@pytest.mark.slow
@pytest.mark.network
def test_siglip_trains_from_photos_once_and_answers_about_a_new_one(tmp_path, train, monkeypatch):
    data = write_pair(tmp_path / "data", records(60))
    for n in range(31):
        photo = Image.new("RGB", (320, 240), (n % 4 * 60 + n // 30, 90, 200))
        photo.paste("red", (250, 0, 320, 60))
        photo.save(data / f"COCO_val2014_{n:012}.png")
    run, new = train(data), data / f"COCO_val2014_{30:012}.png"
    classifier = vqa.Classifier(run.folder)
    assert classifier.ask(new, "How many dogs?").answer in classifier.config.answers

    pixels = AutoImageProcessor.from_pretrained(SIGLIP)(images=photo, return_tensors="pt").pixel_values
    with torch.no_grad():
        patches = SiglipVisionModel.from_pretrained(SIGLIP)(pixels).last_hidden_state.view(14, 14, -1)
    top_right = Siglip(SIGLIP, torch.device("cpu"), SIDE, None).encode([photo])[0, 5]
    assert GRID[5].tolist() == pytest.approx([5 / 6, 0, 1, 1 / 6])
    np.testing.assert_allclose(top_right, patches[:3, 11:].mean((0, 1)), atol=1e-3)

    monkeypatch.delattr(Siglip, "encode")
    assert train(data, "again").summary == run.summary
