import shutil
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont, features

from modbias.data.media import fonts
from modbias.data.media.fonts import FACES, find_font
from modbias.utils.errors import InputError

BUNDLED = Path(matplotlib.get_data_path(), "fonts", "ttf")
HIRAGANA = "の"  # of the fonts that come with Matplotlib, only STIX has it
shaping = pytest.mark.skipif(not features.check("raqm"), reason="needs FriBiDi")


@pytest.fixture(autouse=True)
def system(monkeypatch):
    """The fonts of a machine that has none."""
    installed = []
    monkeypatch.setattr("matplotlib.font_manager.findSystemFonts", lambda: installed)
    forget()
    yield installed
    forget()


def forget():
    find_font.cache_clear()
    fonts._system_fonts.cache_clear()


def drawn(text):
    image = Image.new("L", (400, 120))
    ImageDraw.Draw(image).text((20, 20), text, fill=255, font=find_font(text).face)
    return np.asarray(image.crop(image.getbbox()))


@pytest.mark.parametrize("face", FACES)
@pytest.mark.parametrize("text", ["dog", "crème brûlée, Łódź, ığş, Straße", "phở Việt", "σκύλος", "собака"])
def test_european_scripts_need_nothing_of_the_machine(text, face, monkeypatch):
    monkeypatch.setattr(features, "check", lambda feature: False)
    font = find_font(text, face).face
    assert Path(font.path).parent == BUNDLED and font.layout_engine == ImageFont.Layout.BASIC


def test_each_face_has_its_own_digest():
    assert len({find_font("dog", face).digest for face in FACES}) == len(FACES)


@shaping
def test_hebrew_runs_from_right_to_left():
    first = drawn("ש")
    assert abs(drawn("שב")[-len(first) :, -first.shape[1] :].astype(int) - first).mean() < 20


@shaping
def test_arabic_letters_are_joined():
    assert drawn("سمس").any(axis=0).all()


@pytest.mark.parametrize("text", ["שלום", "كلب", "कुत्ता", "ᠨᠣᠬᠠᠢ"])
def test_scripts_that_cannot_be_shaped_are_refused(text, monkeypatch):
    monkeypatch.setattr(features, "check", lambda feature: False)
    with pytest.raises(InputError, match="FriBiDi"):
        find_font(text)


def test_a_missing_character_is_named():
    with pytest.raises(InputError, match=r"no font has U\+306E HIRAGANA LETTER NO: install"):
        find_font(f"a {HIRAGANA}")


def test_the_systems_fonts_serve_other_scripts_unless_broken_or_all_boxes(system, tmp_path):
    (tmp_path / "BrokenSans.ttf").write_text("not a font")
    for font in (BUNDLED / "STIXGeneral.ttf", *BUNDLED.glob("LastResort*")):
        shutil.copy(font, tmp_path)
    system.extend(map(str, tmp_path.iterdir()))
    assert Path(find_font(HIRAGANA).face.path) == tmp_path / "STIXGeneral.ttf"
    with pytest.raises(InputError, match="mix scripts"):
        find_font(f"{HIRAGANA} ძაღლი")
