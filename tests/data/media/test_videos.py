"""Videos look as they do in a player."""

import av
import numpy as np
import pytest
from PIL import Image, ImageOps

from modbias.data.media import videos
from modbias.data.media.decoding import UnreadableMedia
from tests.data.media.samples import numbers, read_frames, write_flat_video, write_video


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {}),
        ("a.mp4", "libx264", {"x264-params": "open-gop=1:scenecut=0:b-adapt=0"}),
        ("a.mkv", "libx264", {}),
        ("a.ts", "libx264", {}),
        ("a.h264", "libx264", {}),
        ("a.avi", "mpeg4", {"qmin": "1", "qmax": "1"}),
        ("a.avi", "libx264", {"bf": "0"}),
        ("a.mpg", "mpeg2video", {"bf": "0", "qmin": "1", "qmax": "1"}),
        ("a.webm", "libvpx-vp9", {}),
    ],
)
@pytest.mark.parametrize(("count", "expected"), [(4, [7, 22, 37, 52]), (12, list(range(2, 60, 5)))])
def test_frames_are_even_in_time(tmp_path, name, codec, options, count, expected):
    assert numbers(read_frames(write_video(tmp_path / name, codec=codec, **options), count, None)) == expected


def test_a_frame_that_lingers_is_sampled_for_as_long(tmp_path):
    video = write_video(tmp_path / "a.mkv", 20, times=[*range(10), *range(70, 80)], bf="0")
    assert numbers(read_frames(video, 8, None))[1:-1] == [9] * 6


def test_a_short_clip_repeats_its_frames(tmp_path):
    assert numbers(read_frames(write_video(tmp_path / "a.mp4", 3), 6, None)) == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
@pytest.mark.parametrize("mirror", [False, True])
def test_rotation_and_mirror_flags(tmp_path, rotation, mirror):
    (shown,) = read_frames(write_video(tmp_path / "a.mp4", 3, rotation=rotation, mirror=mirror), 1, None)
    turned = read_frames(write_video(tmp_path / "b.mp4", 3), 1, None)[0].rotate(rotation, expand=True)
    assert shown == (ImageOps.mirror(turned) if mirror else turned)


@pytest.mark.parametrize(
    ("planes", "pixel_format", "tags", "shown"),
    [
        ((81, 90, 240), "yuv420p", {"colorspace": 6}, (255, 0, 0)),  # BT.601
        ((63, 102, 240), "yuv420p", {"colorspace": 1}, (255, 0, 0)),  # BT.709
        ((250, 409, 960), "yuv420p10le", {"colorspace": 1}, (255, 0, 0)),
        ((16, 128, 128), "yuv420p", {"color_range": 2}, (16, 16, 16)),  # full range
    ],
)
def test_a_video_is_read_in_its_own_colour_space(tmp_path, planes, pixel_format, tags, shown):
    video = write_flat_video(tmp_path / "a.mkv", planes, pixel_format, "ffv1", **tags)
    assert read_frames(video, 1, None)[0].getpixel((9, 9)) == pytest.approx(shown, abs=3)


def test_a_transparent_video_goes_on_white(tmp_path):
    video = write_flat_video(tmp_path / "a.webm", (16, 128, 128, 0), "yuva420p", "libvpx-vp9")
    assert read_frames(video, 1, None)[0].getpixel((9, 9)) == pytest.approx((255, 255, 255), abs=3)


def test_a_wrong_frame_count_in_the_header_changes_nothing(tmp_path):
    video = write_video(tmp_path / "a.avi", bf="0")
    data = bytearray(video.read_bytes())
    for chunk, offset in ((b"avih", 24), (b"strh", 40)):
        at = data.index(chunk) + offset
        assert data[at] == 60
        data[at] = 20
    video.write_bytes(data)
    assert numbers(read_frames(video, 4, None)) == [7, 22, 37, 52]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_short_clip_is_opened_once_and_shows_the_same(tmp_path, monkeypatch, name):
    video, opened, open_video = write_video(tmp_path / name), [], av.open
    monkeypatch.setattr(av, "open", lambda *given, **options: opened.append(given) or open_video(*given, **options))
    short = read_frames(video, 4, None)
    assert len(opened) == 1
    monkeypatch.setattr(videos, "SHORT_FILE", 0)
    assert read_frames(video, 4, None) == short
    assert len(opened) == 3


def test_a_long_video_is_not_decoded_whole(tmp_path, monkeypatch):
    video, decoded, choose = write_video(tmp_path / "a.mp4", 60, g="4", bf="0"), [], videos._packets_for
    monkeypatch.setattr(videos, "_packets_for", lambda *given: (decoded.append(p) or p for p in choose(*given)))
    assert numbers(read_frames(video, 2, None)) == [15, 45]
    assert len(decoded) <= 8


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize("params", ["b-pyramid=normal", "b-pyramid=none", "open-gop=1", "interlaced=1"])
def test_passing_over_frames_changes_no_pixel(tmp_path, name, params):
    noise = np.random.default_rng(0).integers(256, size=(48, 64, 3), dtype=np.uint8)
    with av.open(tmp_path / name, "w") as container:
        options = {"x264-params": f"keyint=25:bframes=5:b-adapt=0:scenecut=0:{params}"}
        stream = container.add_stream("libx264", 25, options, width=64, height=48)
        for n in range(60):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(noise, n, axis=1))))
        container.mux(stream.encode())
    with av.open(tmp_path / name) as container:
        whole = [Image.fromarray(frame.to_ndarray(format="rgba")).convert("RGB") for frame in container.decode()]
    for count in (2, 4, 6, 12):
        assert list(read_frames(tmp_path / name, count, None)) == whole[30 // count :: 60 // count]


def write_noisy_stream(path, codec):
    """Each frame fills many packets."""
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate=25, options={"g": "4", "bf": "2"})
        stream.width, stream.height = 128, 96
        for pixels in np.random.default_rng(0).integers(256, size=(12, 96, 128, 3), dtype=np.uint8):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())
    return path.read_bytes()


@pytest.mark.parametrize(
    ("name", "codec", "packet"), [("a.ts", "libx264", 188), ("a.m2ts", "libx264", 192), ("a.ts", "mpeg2video", 188)]
)
def test_a_transport_stream_cut_inside_a_packet_or_a_frame_is_named(tmp_path, capfd, name, codec, packet):
    whole = write_noisy_stream(path := tmp_path / name, codec)
    with av.open(path) as container:
        starts = [each.pos for each in container.demux() if each.size]
    for intact in (whole, whole + bytes(100), whole[starts[0] - 50 : starts[0]] + whole):
        path.write_bytes(intact)
        assert len(read_frames(path, 4, None)) == 4
    capfd.readouterr()
    for length in (starts[6] + 50, starts[6] + 3 * packet, starts[7] + 3 * packet):
        path.write_bytes(whole[:length])
        with pytest.raises(UnreadableMedia, match="cut off"):
            read_frames(path, 4, None)
    assert capfd.readouterr().err == ""
