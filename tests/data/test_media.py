import wave
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image, ImageOps

from modbias.data.media import videos
from modbias.data.media.decoding import UnreadableMedia, content_digest
from modbias.data.media.frames import Media, MediaLoader
from modbias.data.media.hdr import tone_map

STEP = 4  # frame n of a test video has the grey level n * STEP


def write_video(
    path, count=60, times=None, codec="libx264", rotation=0, mirror=False, container_options=None, **options
):
    with av.open(path, "w", options=container_options or {}) as container:
        stream = container.add_stream(codec, rate=25, options={"g": "12", "bf": "2"} | options)
        stream.width, stream.height = 64, 48
        if rotation or mirror:
            stream.set_display_rotation(rotation, hflip=mirror)
        for n in range(count):
            pixels = np.full((48, 64, 3), n * STEP, np.uint8)
            pixels[:16, :16] = (255, 0, 0)
            frame = av.VideoFrame.from_ndarray(pixels)
            frame.pts, frame.time_base = times[n] if times else n, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def read_frames(path, count, max_side):
    return MediaLoader(count, "frames", max_side).show(path).images


def numbers(frames):
    return [round(frame.getpixel((40, 36))[1] / STEP) for frame in frames]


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


def write_flat_video(path, planes, pixel_format, codec, **tags):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate=25)
        stream.width, stream.height, stream.pix_fmt = 64, 48, pixel_format
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        for _ in range(3):
            frame = av.VideoFrame(64, 48, pixel_format)
            kind = np.uint16 if "10" in pixel_format else np.uint8
            for plane, level in zip(frame.planes, planes, strict=True):
                plane.update(np.full(plane.buffer_size // kind().itemsize, level, kind))
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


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


def test_a_long_video_is_not_decoded_whole(tmp_path, monkeypatch):
    video, decoded, choose = write_video(tmp_path / "a.mp4", 60, g="4", bf="0"), [], videos._packets_for
    monkeypatch.setattr(videos, "_packets_for", lambda *given: (decoded.append(p) or p for p in choose(*given)))
    assert numbers(read_frames(video, 2, None)) == [15, 45]
    assert len(decoded) <= 8


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.h264"])
def test_the_video_layout_keeps_true_time(tmp_path, name):
    media = MediaLoader(4, "video").show(write_video(tmp_path / name))
    assert media.times == pytest.approx([0.3, 0.9, 1.5, 2.1])
    assert Media.grey(media.shape).times == media.times
    assert MediaLoader(4, "video").show(write_noise(tmp_path / "still.png")).seconds == 0


def test_a_phones_photo_is_shown_whole():
    (photo,) = read_frames(Path(__file__).with_name("tiled.heic"), 6, None)
    assert photo.size == (192, 128)
    assert photo.getpixel((180, 120)) == pytest.approx((0, 0, 255), abs=12)


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "a.mp4").open("wb") as file:
        file.truncate(101 * 10**9)
    with pytest.raises(UnreadableMedia, match="over 100 GB"):
        content_digest(tmp_path / "a.mp4")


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


def test_motion_jpeg_is_a_video(tmp_path):
    with (tmp_path / "a.mjpeg").open("wb") as file:
        for n in range(8):
            Image.new("RGB", (64, 48), (n * STEP,) * 3).save(file, "JPEG")
    assert numbers(read_frames(tmp_path / "a.mjpeg", 2, None)) == [2, 6]


def test_exif_rotation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (8, 4)).save(tmp_path / "a.jpg", exif=exif)
    assert read_frames(tmp_path / "a.jpg", 1, None)[0].size == (4, 8)


def test_layouts_and_their_grey(tmp_path):
    video = write_video(tmp_path / "a.mp4")
    frames, (sheet,) = MediaLoader(6, "frames").show(video), MediaLoader(6, "grid").show(video).images
    assert sheet.size == (2 * 64, 3 * 48)
    cells = [sheet.crop((x, y, x + 64, y + 48)) for y in (0, 48, 96) for x in (0, 64)]
    assert cells == list(frames.images)
    assert [image.getcolors() for image in Media.grey(frames.shape).images] == [[(64 * 48, (128, 128, 128))]] * 6


def test_large_pictures_shrink_and_thin_ones_survive(tmp_path):
    Image.new("RGB", (5000, 1)).save(tmp_path / "a.png")
    assert MediaLoader(1, "grid").show(tmp_path / "a.png").shape == (1, 1024, 11, 0)
    assert MediaLoader(1, "grid", max_side=None).show(tmp_path / "a.png").shape == (1, 5000, 50, 0)


def cut_off(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])


def write_sound(path):
    with wave.open(str(path), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16000))


def write_noise(path):
    Image.effect_noise((64, 64), 50).save(path)
    return path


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
