import base64
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms, PngImagePlugin

import modbias
from modbias.data.media.frames import MediaLoader
from modbias.data.media.images import SOURCE
from modbias.models.endpoint.pictures import data_url

PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 256, (6, 8, 3), dtype=np.uint8)).resize((64, 48))
SECRET = "Elm Street"


def encoded(image=PHOTO, kind="JPEG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def exif(orientation=1):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    tags[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSMapDatum: SECRET}
    return tags


def sent(image):
    """Return the file that a server gets, having checked that it holds the picture's pixels and nothing else."""
    header, _, data = data_url(image).partition(",")
    file = base64.b64decode(data)
    with Image.open(io.BytesIO(file)) as shown:
        assert header == f"data:{shown.get_format_mimetype()};base64"
        assert (shown.size, shown.convert("RGB").tobytes()) == (image.size, image.tobytes())
        assert shown.mode in ("RGB", "L", "P") and not shown.getexif()
        assert not {"icc_profile", "transparency"} & set(shown.info)
    assert SECRET.encode() not in file
    return file


@pytest.fixture
def load(tmp_path):
    def load(file, max_side=1024):
        (tmp_path / "picture").write_bytes(file)
        return MediaLoader(1, "frames", max_side).load(tmp_path / "picture").images[0]

    return load


PLAIN = {
    "jpeg": encoded(),
    "progressive": encoded(progressive=True),
    "restarts": encoded(restart_marker_blocks=2),
    "rgb": encoded(keep_rgb=True),
    "grey": encoded(PHOTO.convert("L")),
    "png": encoded(kind="PNG"),
    "palette": encoded(PHOTO.quantize(), "PNG"),
}


@pytest.mark.parametrize("name", PLAIN)
def test_a_plain_file_is_sent_as_it_is(load, name):
    assert sent(load(PLAIN[name])) == PLAIN[name]


def test_metadata_and_whatever_trails_a_file_are_left_out(load):
    note = PngImagePlugin.PngInfo()
    note.add_text("place", SECRET)
    jpeg = encoded(exif=exif(), comment=SECRET, xmp=SECRET.encode())
    assert sent(load(jpeg + SECRET.encode() + jpeg)) == PLAIN["jpeg"]
    assert sent(load(encoded(kind="PNG", exif=exif(), pnginfo=note) + SECRET.encode())) == PLAIN["png"]


def swapped_primaries():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"____").replace(b"gXYZ", b"rXYZ").replace(b"____", b"gXYZ")


SHOWN_OTHERWISE = {
    "upside down": encoded(exif=exif(3)),
    "on its side": encoded(exif=exif(6)),
    "profile": encoded(icc_profile=swapped_primaries()),
    "cmyk": encoded(PHOTO.convert("CMYK")),
    "alpha": encoded(Image.merge("RGBA", [*PHOTO.split(), PHOTO.convert("L")]), "PNG"),
    "colour key": encoded(kind="PNG", transparency=PHOTO.getpixel((0, 0))),
    "16 bits": encoded(Image.fromarray(np.asarray(PHOTO.convert("L")).astype(np.uint16) * 257), "PNG"),
    "webp": encoded(kind="WEBP"),
}


@pytest.mark.parametrize("name", SHOWN_OTHERWISE)
def test_a_file_that_a_server_could_show_otherwise_is_sent_as_its_pixels(load, name):
    file = sent(load(SHOWN_OTHERWISE[name]))
    assert file.startswith(b"\x89PNG") and file != SHOWN_OTHERWISE[name]


def test_a_picture_that_was_shrunk_or_drawn_on_is_sent_as_its_pixels(load):
    drawn = load(PLAIN["jpeg"]).copy()
    drawn.putpixel((5, 5), (1, 2, 3))
    assert sent(drawn).startswith(b"\x89PNG") and sent(load(PLAIN["jpeg"], max_side=32)).startswith(b"\x89PNG")


@given(st.sampled_from(list(PLAIN.values())), st.integers(0, 2000), st.integers(0, 2000), st.binary(max_size=4))
def test_a_damaged_file_never_changes_what_is_shown(file, start, length, junk):
    image = Image.open(io.BytesIO(file)).convert("RGB")
    image.info[SOURCE] = file[:start] + junk + file[start + length :]
    sent(image)


def test_the_default_layout_sends_a_photo_as_its_file(server, tmp_path):
    (tmp_path / "photo.jpg").write_bytes(encoded(exif=exif()))
    modbias.ask(media=tmp_path / "photo.jpg", question="What is it?", endpoint=server.url)
    assert [PLAIN["jpeg"]] in [request.files for request in server.requests]
