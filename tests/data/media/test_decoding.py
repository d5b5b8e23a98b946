"""Choosing a decoder, and naming a file that none can read."""

import wave

import pytest
from PIL import Image

from modbias.data.media.decoding import UnreadableMedia, content_digest
from tests.data.media.samples import STEP, numbers, read_frames, write_noise, write_video


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "a.mp4").open("wb") as file:
        file.truncate(101 * 10**9)
    with pytest.raises(UnreadableMedia, match="over 100 GB"):
        content_digest(tmp_path / "a.mp4")


def test_motion_jpeg_is_a_video(tmp_path):
    with (tmp_path / "a.mjpeg").open("wb") as file:
        for n in range(8):
            Image.new("RGB", (64, 48), (n * STEP,) * 3).save(file, "JPEG")
    assert numbers(read_frames(tmp_path / "a.mjpeg", 2, None)) == [2, 6]


def cut_off(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])


def write_sound(path):
    with wave.open(str(path), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16000))


@pytest.mark.parametrize(
    ("name", "write", "reason"),
    [
        ("a.mp4", lambda path: None, "no such file"),
        ("a.mp4", lambda path: path.touch(), "empty"),
        ("a.mp4", lambda path: path.write_text("<html>Not found</html>"), "Invalid data"),
        ("a.txt", lambda path: path.write_text("Some notes.\n" * 400), "no picture"),
        ("a.wav", write_sound, "no picture"),
        ("a.jpg", lambda path: cut_off(write_noise(path)), "truncated"),
        ("a.mkv", lambda path: cut_off(write_video(path)), "cut off"),
        ("a.mp4", lambda path: cut_off(write_video(path, container_options={"movflags": "faststart"})), "cut off"),
    ],
)
def test_unreadable_media_is_named(tmp_path, capfd, name, write, reason):
    write(tmp_path / name)
    capfd.readouterr()
    with pytest.raises(UnreadableMedia, match=f"{name}: .*{reason}"):
        read_frames(tmp_path / name, 4, None)
    assert capfd.readouterr().err == ""
