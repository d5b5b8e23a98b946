import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from modbias.data.media import hdr, recolouring
from modbias.data.media.recolouring import Recolouring


@pytest.fixture(scope="module", autouse=True)
def table_from_the_start():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recolouring, "WORTH_A_TABLE", 0)
        patch.setattr(recolouring, "STRIP", 50)
        yield


@settings(deadline=None)
@given(st.integers(1, 70), st.integers(1, 30), st.sampled_from([1, 85, 255]), st.sampled_from(["RGB", "RGBA"]))
def test_the_table_changes_no_pixel(width, height, step, mode):
    levels = np.random.default_rng(width).integers(256 // step + (step > 1), size=(height, width, len(mode)))
    image = Image.fromarray((levels * step).astype(np.uint8))
    assert hdr.tone_map(image, 18, 9).tobytes() == image.filter(hdr._table(18, 9)).tobytes()


def test_a_colour_is_worked_out_once_even_if_it_is_black():
    seen = []
    darken = Recolouring(lambda image: seen.append(image) or Image.new("RGB", image.size))
    for _ in range(2):
        assert darken(Image.new("RGB", (10, 20), "red")) == Image.new("RGB", (10, 20))
    assert len(seen) == 1
