"""report.html in headless Chromium."""

import numpy as np
import pytest
from PIL import Image

import modbias
from tests.colours import Follows, Weighs, edit_rows, guess, read, seen, write_manifest
from tests.pages import MARKUP, open_report


@pytest.mark.parametrize("width", [320, 1200])
def test_the_harm_comes_first_and_the_charts_show_the_figures(browser, run, colours, width):
    result = run(colours, Follows(read, seen), mitigate="all")
    page = open_report(browser, result, width)
    assert page.inner_text("body").startswith("A wrong caption costs this model 100 points of accuracy.")
    assert "leans on text" in page.locator("header").inner_text()
    assert page.locator("h1").bounding_box()["y"] < 100
    assert page.get_by_role("heading", name="Which fix works?").is_visible()

    row = page.locator(".row", has_text="BLIND").first
    track, bar, dot = (row.locator(part).bounding_box() for part in (".track", ".interval", ".dot"))
    drawn = np.array([bar["x"], dot["x"] + dot["width"] / 2, bar["x"] + bar["width"]])
    blind = result.plain.accuracy["BLIND"]
    assert (drawn - track["x"]) / track["width"] == pytest.approx([blind.low, blind.value, blind.high], abs=0.01)
    assert page.locator("figure img").evaluate_all("all => all.map(image => image.naturalWidth)") == [16] * 12
    assert page.locator(".chart").first.locator(".name b").all_inner_texts() == ["caption", "claim", "printed"]


@pytest.mark.parametrize("width", [320, 720, 1280])
def test_every_cell_of_the_ranking_is_in_view(browser, run, colours, width):
    page = open_report(browser, run(colours, Weighs(2, 3), mitigate=["contrast", "caption-first"]), width)
    column = page.locator("main").bounding_box()
    cells = [cell.bounding_box() for cell in page.locator(".ranking td").all()]
    assert len(cells) == 4 * 5
    assert all(cell["width"] > 50 and cell["x"] + cell["width"] <= column["x"] + column["width"] for cell in cells)


def test_the_page_gives_away_no_folder(run, colours, tmp_path):
    (colours.parent / "0.png").unlink()
    scorer = Weighs(2, 3)
    scorer.name, scorer.details = str(tmp_path / "weights"), {"revision": "1"}
    result = run(colours, scorer, mitigate="contrast")
    assert str(tmp_path) not in result.report.read_text()
    assert f"--model {scorer.name}" in repr(result)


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


@pytest.mark.slow
def test_a_large_awkward_run_still_makes_a_small_page(browser, run, tmp_path):
    generator = np.random.default_rng(0)
    for n in range(12):
        Image.fromarray(generator.integers(0, 2, (480, 480, 3), dtype=np.uint8) * 255).save(tmp_path / f"{n}.png")
    rows = [
        {"id": f"{n}{'<' * 9000}", "media": f"{n % 24}.png", "label": f"{n}{'&' * 9000}", "caption": '"' * 9000}
        for n in range(240)
    ]
    result = run(write_manifest(tmp_path / "items.jsonl", rows), Follows(guess), choices=2, orders=1)
    assert open_report(browser, result).locator("figure").count() == 18
    assert (len(result.plain.labels), len(result.skipped)) == (120, 120)
    assert result.report.stat().st_size < 4_000_000


def test_a_notebook_shows_a_table(run, colours):
    html = run(colours, Follows(read), mitigate="prefix")._repr_html_()
    assert html.count("<table>") == 5
    assert "<td>AMC-T</td><td>picture, wrong caption</td><td>0%</td>" in html


@pytest.mark.parametrize("width", [320, 1200])
def test_a_comparison_draws_every_run(browser, run, colours, tmp_path, width):
    reader, looker = Follows(read), Follows(seen)
    reader.name = MARKUP
    runs = [run(colours, scorer, out=tmp_path / str(n), mitigate="prefix") for n, scorer in enumerate((reader, looker))]
    compared = modbias.compare(runs, out=tmp_path / "both")
    page = open_report(browser, compared, width)
    assert page.locator("script, img[src=x]").count() == 0
    harms, claims, _, leans, _, _, _, lean_change = (
        page.locator(".chart").nth(n).locator(".value b").all_inner_texts() for n in range(8)
    )
    assert claims[2:] == ["0", "0"] and claims[0] != "0"
    assert (harms[2:], leans, lean_change) == (["0", "0"], ["+100", "+100", "-100", "-100"], ["-200"])
    assert str(tmp_path) not in page.content()
    assert "\x1b" not in repr(compared)
