"""Stills and animations look as they do in a viewer."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from modbias.data.media.decoding import UnreadableMedia
from tests.data.media.samples import STEP, numbers, read_frames


def test_a_phones_photo_is_shown_whole():
    (photo,) = read_frames(Path(__file__).with_name("tiled.heic"), 6, None)
    assert photo.size == (192, 128)
    assert photo.getpixel((180, 120)) == pytest.approx((0, 0, 255), abs=12)


@pytest.mark.parametrize("name", ["a.gif", "a.png", "a.webp"])
def test_an_animation_is_a_video(tmp_path, name):
    first, *rest = (Image.new("RGB", (64, 48), (n * STEP,) * 3) for n in (0, 10, 20))
    first.save(tmp_path / name, save_all=True, append_images=rest, duration=[100, 200, 100], lossless=True)
    assert numbers(read_frames(tmp_path / name, 4, None)) == [0, 10, 10, 20]


@pytest.mark.parametrize(
    ("name", "image", "shown"),
    [
        ("a.png", Image.new("RGBA", (4, 4), (0, 0, 0, 0)), (255, 255, 255)),
        ("a.png", Image.new("LA", (4, 4), (0, 128)), (127, 127, 127)),
        ("a.png", Image.fromarray(np.full((4, 4), 0x4040, np.uint16)), (64, 64, 64)),
        ("a.pgm", Image.fromarray(np.full((4, 4), 0x4040, np.uint16)), (64, 64, 64)),
        ("a.tiff", Image.new("CMYK", (4, 4), (0, 255, 255, 0)), (255, 0, 0)),
    ],
)
def test_pictures_look_as_in_a_viewer(tmp_path, name, image, shown):
    image.save(tmp_path / name)
    assert [frame.getpixel((0, 0)) for frame in read_frames(tmp_path / name, 6, None)] == [shown]


def test_transparency_in_sixteen_bits_and_broken_exif(tmp_path):
    Image.fromarray(np.zeros((4, 4), np.uint16)).save(tmp_path / "a.png", transparency=0)
    Image.new("RGB", (4, 4), "white").save(tmp_path / "b.png", exif=b"Exif\0\0not what it should be")
    assert {read_frames(tmp_path / name, 1, None)[0].getpixel((0, 0)) for name in ("a.png", "b.png")} == {(255,) * 3}


def test_exif_rotation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (8, 4)).save(tmp_path / "a.jpg", exif=exif)
    assert read_frames(tmp_path / "a.jpg", 1, None)[0].size == (4, 8)


@pytest.mark.parametrize("name", ["a.gif", "a.png", "a.webp"])
def test_an_animation_cut_anywhere_is_read_or_named(tmp_path, name):
    first, *rest = (Image.new("RGB", (8, 8), (n * STEP,) * 3) for n in range(6))
    first.save(tmp_path / name, save_all=True, append_images=rest)
    whole, refused = (tmp_path / name).read_bytes(), 0
    for length in range(len(whole)):
        (tmp_path / name).write_bytes(whole[:length])
        try:
            read_frames(tmp_path / name, 12, None)
        except UnreadableMedia:
            refused += 1
    assert refused > 0.7 * len(whole)
