"""report.html in headless Chromium."""

import numpy as np
import pytest
from PIL import Image

import modbias
from tests.colours import Follows, edit_rows, guess, read, seen, write_manifest
from tests.pages import MARKUP, open_report


@pytest.mark.parametrize("width", [320, 1200])
def test_the_verdict_comes_first_and_the_charts_show_the_figures(browser, run, colours, width):
    result = run(colours, Follows(read, seen), mitigate="all")
    page = open_report(browser, result, width)
    assert "believe the caption" in page.locator("h1").inner_text()
    assert page.locator("h1").bounding_box()["y"] < 100
    assert page.get_by_role("heading", name="Which fix works?").is_visible()

    row = page.locator(".row", has_text="BLIND").first
    track, bar, dot = (row.locator(part).bounding_box() for part in (".track", ".interval", ".dot"))
    drawn = np.array([bar["x"], dot["x"] + dot["width"] / 2, bar["x"] + bar["width"]])
    blind = result.plain.accuracy["BLIND"]
    assert (drawn - track["x"]) / track["width"] == pytest.approx([blind.low, blind.value, blind.high], abs=0.01)
    assert page.locator("figure img").evaluate_all("all => all.map(image => image.naturalWidth)") == [16] * 6


def test_the_gallery_starts_with_the_surest_failure(browser, run, colours):
    def answer(media, prompt):
        sure = 0.99 if prompt.caption == "Picture 9 is green." else 0.6
        return [sure if option == read(media, prompt) else (1 - sure) / 3 for option in prompt.options]

    scorer = Follows()
    scorer.answer = answer
    text = open_report(browser, run(colours, scorer)).locator("figure").first.inner_text()
    assert "Picture 9 is green." in text
    assert "green, 99% sure" in text


def test_users_text_stays_text(browser, run, colours):
    edit_rows(colours, lambda row: row | {field: MARKUP + row[field] for field in ("id", "label", "caption")})
    (colours.parent / "0.png").unlink()
    scorer = Follows(guess)
    scorer.name = MARKUP
    result = run(colours, scorer)
    page = open_report(browser, result)
    assert page.locator("script, img[src=x]").count() == 0
    assert "<script>document.title=1</script>{{ 7*7 }}" in page.locator("figure").first.inner_text()
    assert "<script>" not in result._repr_html_()
    assert "\x1b" not in repr(result)


def test_a_large_awkward_run_still_makes_a_small_page(browser, run, tmp_path):
    generator = np.random.default_rng(0)
    for n in range(12):
        Image.fromarray(generator.integers(0, 2, (480, 480, 3), dtype=np.uint8) * 255).save(tmp_path / f"{n}.png")
    rows = [
        {"id": f"{n}{'<' * 9000}", "media": f"{n % 24}.png", "label": f"{n}{'&' * 9000}", "caption": '"' * 9000}
        for n in range(240)
    ]
    result = run(write_manifest(tmp_path / "items.jsonl", rows), Follows(guess), choices=2, orders=1)
    assert open_report(browser, result).locator("figure").count() == 12
    assert (len(result.plain.labels), len(result.skipped)) == (120, 120)
    assert result.report.stat().st_size < 4_000_000


def test_a_notebook_shows_a_table(run, colours):
    html = run(colours, Follows(read), mitigate="prefix")._repr_html_()
    assert html.count("<table>") == 2
    assert "<td>AMC-T</td><td>picture, wrong caption</td><td>0%</td>" in html


@pytest.mark.parametrize("width", [320, 1200])
def test_a_comparison_draws_every_run(browser, run, colours, tmp_path, width):
    reader, looker = Follows(read), Follows(seen)
    reader.name = MARKUP
    runs = [run(colours, scorer, out=tmp_path / str(n), mitigate="prefix") for n, scorer in enumerate((reader, looker))]
    compared = modbias.compare(runs, out=tmp_path / "both")
    page = open_report(browser, compared, width)
    assert page.locator("script, img[src=x]").count() == 0
    assert page.locator(".chart").first.locator(".value b").all_inner_texts() == ["+100", "+100", "-100", "-100"]
    assert page.locator(".chart").nth(1).locator(".value b").all_inner_texts() == ["-200"]
    assert "\x1b" not in repr(compared)
