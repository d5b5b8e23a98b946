import io

import av
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

from modbias import InputError
from modbias.data.items import Several
from modbias.data.media.decoding import UnreadableMedia
from modbias.data.media.frames import MediaLoader
from modbias.data.media.given import media_file

LOADER = MediaLoader(4, "video")
TURNED = Image.Exif()
TURNED[ExifTags.Base.Orientation] = 6
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def noise(mode="RGB", seed=0):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (12, 20, 4), np.uint8)).convert(mode)


def shown(given):
    return LOADER.load(media_file(given)).digest()


@pytest.fixture
def video(tmp_path):
    with av.open(tmp_path / "clip.mp4", "w") as container:
        stream = container.add_stream("mpeg4", rate=4, width=20, height=12)
        for frame in [*(av.VideoFrame.from_image(noise(seed=seed)) for seed in range(8)), None]:
            container.mux(stream.encode(frame))
    return tmp_path / "clip.mp4"


@pytest.mark.parametrize(
    ("name", "image", "saved"),
    [
        ("turned.jpg", noise(), {"exif": TURNED}),
        ("turned.png", noise(), {"exif": TURNED, "icc_profile": PROFILE}),
        ("turned.tiff", noise(), {"exif": TURNED}),
        ("clear.png", noise("RGBA"), {}),
        ("palette.gif", noise("P"), {"transparency": 3}),
        ("print.jpg", noise("CMYK"), {}),
        ("deep.png", Image.fromarray(np.arange(0, 60_000, 250, np.uint16).reshape(12, 20)), {}),
        ("large.png", noise().resize((1500, 9)), {}),
        ("moving.gif", noise(), {"append_images": [noise(seed=1), noise(seed=2)], "duration": [50, 400, 130]}),
        ("moving.webp", noise("RGBA"), {"append_images": [noise(seed=1)], "duration": [333, 71], "exif": TURNED}),
    ],
)
def test_an_image_and_bytes_give_the_pixels_of_their_file(tmp_path, name, image, saved):
    image.save(tmp_path / name, **saved)
    expected = LOADER.load(tmp_path / name).digest()
    assert shown((tmp_path / name).read_bytes()) == expected
    with Image.open(tmp_path / name) as opened:
        assert shown(opened) == shown(opened) == expected
        assert opened.tell() == 0


def test_a_list_is_shown_as_an_item_with_several_pictures(tmp_path, video):
    files = tuple(tmp_path / f"{seed}.png" for seed in range(3))
    for seed, file in enumerate(files):
        noise(seed=seed).save(file)
    assert shown([files[0], noise(seed=1), bytearray(files[2].read_bytes())]) == LOADER.load(Several(files)).digest()
    assert shown([video.read_bytes()]) == LOADER.load(video).digest()
    with pytest.raises(UnreadableMedia, match="picture 2: it is a video"):
        shown([files[0], video.read_bytes()])


def test_a_playlist_in_bytes_opens_no_file(video, monkeypatch):
    monkeypatch.chdir(video.parent)
    with pytest.raises(UnreadableMedia):
        shown(f"ffconcat version 1.0\nfile {video.name}\n".encode())


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([], "empty"),
        (None, "the media: it is of type NoneType"),
        (["a.png", ["b.png"]], "picture 2: it is of type list"),
        (np.zeros((4, 4, 3)), "ndarray. Give a path, bytes or a Pillow image"),
        (io.BytesIO(b"1"), "Give its bytes"),
    ],
)
def test_other_things_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        media_file(given)


def test_an_image_without_pixels_says_why(tmp_path):
    noise().save(tmp_path / "a.png")
    with Image.open(tmp_path / "a.png") as closed:
        pass
    with pytest.raises(UnreadableMedia, match="the media: its file is closed"):
        shown(closed)
    with pytest.raises(UnreadableMedia, match="no pixels"):
        shown(Image.new("RGB", (0, 3)))
