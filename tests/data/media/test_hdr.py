"""High dynamic range and wide gamuts, against the standards' own figures."""

import numpy as np
import pytest
from PIL import Image

from modbias.data.media.hdr import tone_map
from tests.data.media.samples import read_frames, write_flat_video


@pytest.mark.parametrize(("transfer", "white"), [(16, 573), (18, 721)], ids=["PQ", "HLG"])
def test_white_in_high_dynamic_range_is_not_grey(tmp_path, transfer, white):
    """BT.2408 puts white at 58% of the PQ signal and 75% of HLG, which unconverted show as 148 and 191."""
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": transfer}
    video = write_flat_video(tmp_path / "a.mkv", (white, 512, 512), "yuv420p10le", "ffv1", **tags)
    assert min(read_frames(video, 1, None)[0].getpixel((9, 9))) > 200


def shown_in_bt2020(tmp_path, transfer, planes):
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": transfer}
    video = write_flat_video(tmp_path / "a.mkv", planes, "yuv420p10le", "ffv1", **tags)
    return read_frames(video, 1, None)[0].getpixel((9, 9))


@pytest.mark.parametrize(
    ("transfer", "levels"),
    [(16, [397, 573, 648, 723, 854]), (18, [397, 721, 800, 870, 940])],  # PQ: 26, 203, 450, 1,000 and 4,000 nits
    ids=["PQ", "HLG"],
)
def test_highlights_stay_apart_and_mid_grey_stays_put(tmp_path, transfer, levels):
    greys = [shown_in_bt2020(tmp_path, transfer, (level, 512, 512))[1] for level in levels]
    assert greys[0] == pytest.approx(255 * (26 / 203) ** (1 / 2.4), abs=6)  # BT.2408's grey card
    assert min(np.diff(greys)) >= 8


@pytest.mark.parametrize("transfer", [16, 18, 1], ids=["PQ", "HLG", "ordinary"])
def test_a_grey_ramp_stays_grey_and_has_no_bands(transfer):
    ramp = np.asarray(tone_map(Image.linear_gradient("L").convert("RGB"), transfer, 9), int)[:, 0]
    assert (ramp[0].max(), ramp[-1].min()) == (0, 255)
    assert np.ptp(ramp, axis=1).max() <= 3
    assert np.diff(ramp, axis=0).min() >= -1


def test_a_wide_gamut_gives_the_same_colour():
    """BT.2087's matrix takes the light (0.8, 0.2, 0.05) of BT.709 to these values in BT.2020."""
    wide, ordinary = (255 * np.array(light) ** (1 / 2.4) for light in ([0.5699, 0.2398, 0.0755], [0.8, 0.2, 0.05]))
    image = Image.new("RGB", (1, 1), tuple(map(round, wide)))
    assert tone_map(image, 1, 9).getpixel((0, 0)) == pytest.approx(tuple(ordinary), abs=3)
    assert tone_map(image, 1, 1) == image
