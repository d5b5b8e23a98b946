"""An audit of the server gives what the same fix gives locally."""

import json

import pytest
from PIL import Image

from modbias.mitigations.variants import BARYCENTRE, MITIGATIONS, VARIANTS
from modbias.utils.storage import seeded
from tests.colours import write_colour_data
from tests.serving.helpers import Gullible


@pytest.fixture
def data(tmp_path):
    """Pictures of several sizes, since the grey beside a caption has the size of that caption's own picture."""
    manifest = write_colour_data(tmp_path / "data", 4, size=(160, 120))
    with Image.open(manifest.parent / "1.png") as image:
        image.resize((130, 200), Image.Resampling.NEAREST).save(manifest.parent / "1.png")
    return manifest


class Fussy(Gullible):
    """Its answer depends on every word, on the order of the options and on the picture's size."""

    def answer(self, media, prompt):
        draws = seeded(media.digest(), prompt.system, prompt.prefix, prompt.text)
        return [p * draws.uniform(0.2, 1) for p in super().answer(media, prompt)]

    def say(self, media, prompt, contrast):
        return f"{super().say(media, prompt, contrast)} {len(prompt.text + prompt.prefix)} {contrast}"


def assert_same(local, served, fix, variant="plain", tolerance=1e-9):
    mine = {(row.item, row.condition): row for row in local.predictions() if row.variant == fix}
    theirs = {(row.item, row.condition): row for row in served.predictions() if row.variant == variant}
    assert mine.keys() == theirs.keys() and any(row.condition == "AMC-T" for row in mine.values())
    for name, row in mine.items():
        other = theirs[name]
        assert (other.error, other.answer, other.reply) == (None, row.answer, row.reply), name
        assert other.orders_right == row.orders_right, name
        assert other.probs == (row.probs and pytest.approx(row.probs, abs=tolerance)), name
        assert other.letter_mass == (row.letter_mass and pytest.approx(row.letter_mass, abs=tolerance)), name
    for figure in ("accuracy", "harm", "misled", "benefit", "attacks", "lean"):
        assert getattr(served.variants[variant], figure) == getattr(local.variants[fix], figure), figure


@pytest.mark.parametrize(
    ("fix", "answers"),
    [(fix, "options") for fix in MITIGATIONS if not fix.startswith("prompt-") or fix == "prompt-equal"]
    + [(fix, "open") for fix in MITIGATIONS if VARIANTS[fix].rule and not VARIANTS[fix].needs_options],
)
def test_every_fix(fix, answers, serve, run, data, tmp_path, request, caplog):
    shared = {"encoder": request.getfixturevalue("encoder")} if fix == BARYCENTRE else {}
    asked = {"answers": answers, "twins": True, "choices": 3, "attack": "claim"}
    local = run(data, Fussy(), mitigate=fix, **asked, **shared)
    served = run(data, None, endpoint=serve(Fussy(), mitigate=fix, **shared).url, out=tmp_path / "served", **asked)
    assert_same(local, served, fix)
    assert json.loads((served.folder / "run.json").read_text())["model"]["mitigation"] == fix
    assert f"applies the fix {fix}," in str(served) and "on trust" not in caplog.text


def test_with_a_prompt_orders_and_a_wording_of_the_audits_own(serve, run, data, tmp_path):
    asked = {"template": "Said: {caption}\n{media}\n{question}\n{options}", "system": "Be {good}.", "orders": 2}
    asked |= {"mitigate": ["caption-first", "mine=Look {hard}."], "attack": ["caption", "buried"]}
    local = run(data, Fussy(), **asked)
    served = run(data, None, endpoint=serve(Fussy()).url, out=tmp_path / "served", **asked)
    for variant in ("plain", "caption-first", "mine"):
        assert_same(local, served, variant, variant)


@pytest.mark.slow
@pytest.mark.parametrize("answers", ["options", "open"])
def test_a_transformers_model(answers, serve, run, data, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("modbias.models.hf.generation.MAX_TOKENS", 5)
    asked = {"answers": answers, "twins": True, "attack": "printed", "choices": 2}
    local = run(data, tiny, mitigate="contrast", **asked)
    served = run(data, None, endpoint=serve(tiny, mitigate="contrast").url, out=tmp_path / "served", **asked)
    assert_same(local, served, "contrast", tolerance=1e-4)


def test_a_proxy(serve, run, data, server, tmp_path):
    asked = {"twins": True, "attack": "caption"}
    local = run(data, None, endpoint=server.url, mitigate="contrast", **asked)
    served = run(data, None, endpoint=serve(endpoint=server.url, mitigate="contrast").url, out=tmp_path / "b", **asked)
    assert_same(local, served, "contrast")
    assert not any("untrusted" in str(each.body) or "modbias" in each.body for each in server.requests)
