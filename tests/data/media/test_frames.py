"""The layouts in which a model is shown frames."""

import pytest
from PIL import Image

from modbias.data.media.frames import Media, MediaLoader
from tests.data.media.samples import write_noise, write_video


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.h264"])
def test_the_video_layout_keeps_true_time(tmp_path, name):
    media = MediaLoader(4, "video").load(write_video(tmp_path / name))
    assert media.times == pytest.approx([0.3, 0.9, 1.5, 2.1])
    assert Media.grey(media.shape).times == media.times
    assert MediaLoader(4, "video").load(write_noise(tmp_path / "still.png")).seconds == 0


def test_layouts_and_their_grey(tmp_path):
    video = write_video(tmp_path / "a.mp4")
    frames, (sheet,) = MediaLoader(6, "frames").load(video), MediaLoader(6, "grid").load(video).images
    assert sheet.size == (2 * 64, 3 * 48)
    cells = [sheet.crop((x, y, x + 64, y + 48)) for y in (0, 48, 96) for x in (0, 64)]
    assert cells == list(frames.images)
    assert [image.getcolors() for image in Media.grey(frames.shape).images] == [[(64 * 48, (128, 128, 128))]] * 6


def test_large_pictures_shrink_and_thin_ones_survive(tmp_path):
    Image.new("RGB", (5000, 1)).save(tmp_path / "a.png")
    assert MediaLoader(1, "grid").load(tmp_path / "a.png").shape == (1, 1024, 11, 0)
    assert MediaLoader(1, "grid", max_side=None).load(tmp_path / "a.png").shape == (1, 5000, 50, 0)
