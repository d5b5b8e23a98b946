import json
import shutil

import pytest

from modbias import vqa
from tests.pages import MARKUP, open_report
from tests.vqa.made_up import write


@pytest.mark.parametrize("width", [320, 1200])
def test_the_report_shows_tables_curves_answers_and_attention(browser, shapes, tmp_path, width):
    study = vqa.study(shapes, out=tmp_path / "study", seed=[0, 1], epochs=3, width=16, progress=False)
    page = open_report(browser, study, width)
    shifted = page.locator(".row", has_text="lmh+gge+cod").first
    assert f"{study.findings.rows[1].shifted.value:.1f}" in shifted.inner_text()
    assert page.locator("polyline").count() == 2 * 2 * 2
    assert page.locator(".shares", has_text="Training answers").count() == 6
    assert page.locator("img").evaluate_all("all => all.map(image => image.naturalWidth)") == [144] * 18


def test_users_text_stays_text(browser, shapes, tmp_path, train):
    data = shutil.copytree(shapes, tmp_path / "<b>data")
    for part in ("train", "validation", "test"):
        asked, notes = (
            json.loads((data / f"{part}_{kind}.json").read_text())[kind] for kind in ("questions", "annotations")
        )
        write(data / f"{part}_questions.json", [each | {"question": MARKUP} for each in asked])
        marked = {"question_type": MARKUP, "multiple_choice_answer": MARKUP, "answers": [MARKUP]}
        write(data / f"{part}_annotations.json", [each | marked if n % 2 else each for n, each in enumerate(notes)])
    page = open_report(browser, train(data))
    assert page.title() == "VQA on <b>data"
    assert page.locator("script, img[src=x]").count() == 0
    assert "{{ 7*7 }}" in page.inner_text("body")
    assert "\x1b" not in repr(vqa.split(data, out=tmp_path / "split"))
