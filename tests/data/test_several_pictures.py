"""Items with several pictures, from their cells to the model."""

import datasets
import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import parquet

import modbias
from modbias import InputError
from modbias.data.config import DataConfig
from modbias.data.dataset import read_dataset
from modbias.data.items import Several
from modbias.data.media.decoding import UnreadableMedia, content_digest
from modbias.data.media.frames import MediaLoader, shows_video
from tests import tiny_models
from tests.colours import COLOURS, Follows, edit_rows, seen
from tests.data.media.samples import write_video

LAYOUTS = ["grid", "frames", "video"]


@pytest.fixture
def pictures(tmp_path):
    """A wide red picture, and a small, tall blue one."""
    Image.new("RGB", (80, 40), "red").save(tmp_path / "a.png")
    Image.new("RGB", (5, 20), "blue").save(tmp_path / "b.png")
    return tmp_path / "a.png", tmp_path / "b.png"


@pytest.fixture
def pairs(colours):
    """The colours, each followed by one black picture."""
    Image.new("RGB", (8, 6)).save(colours.parent / "black.png")
    return edit_rows(colours, lambda row: row | {"media": [row["media"], "black.png"]})


@pytest.mark.parametrize(
    ("row", "renamed"),
    [
        ({"media": ["b.png", "", "a.png"]}, {}),
        ({"media": "['b.png' 'a.png']"}, {}),
        ({"media": "b.png|a.png"}, {}),
        ({"media": "b.png, a.png,"}, {}),
        ({"media": None, "images": ["b.png", "a.png"]}, {}),
        ({"media": "b.png", "image_2": "a.png", "image_3": None}, {}),
        ({"media": "b.png", "image_1": "b.png", "image_2": "a.png"}, {}),
        ({"media": None, "Image 10": "a.png", "Image 9": "b.png"}, {}),
        ({"media": None, "after_photo": "a.png", "before_photo": "b.png"}, {}),
        ({"image_1": "b.png", "image_2": "a.png"}, {"media": "image_1"}),
        ({"image_1": "b.png", "image_2": "a.png"}, {"media": "image_2"}),
    ],
)
def test_lists_and_numbered_columns_keep_their_order(read, tmp_path, row, renamed):
    assert read(row, **renamed).items[0].media == Several((tmp_path / "b.png", tmp_path / "a.png"))


def test_one_file_stays_one(read, tmp_path):
    assert read({"media": "a, b.png"}).items[0].media == tmp_path / "a, b.png"
    assert read({"image_2": "b.png"}, more_media="").items[0].media == tmp_path / "a.mp4"


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ({"image_2": "b.png"}, "a video among 2 files"),
        ({"media": [f"{n}.png" for n in range(33)]}, "33 pictures, and an item shows up to 32"),
        ({"media": ["a.png", "https://example.org/b.png"]}, "a web address"),
        ({"media": "[]"}, "is empty"),
    ],
)
def test_what_cannot_be_shown_together_is_left_out(read, row, reason):
    assert reason in read(row).skipped[0].reason


def test_a_list_of_other_things_is_refused(read):
    with pytest.raises(InputError, match="line 1: 'media' has the wrong type"):
        read({"media": ["a.png", {"url": "b.png"}]})


def test_embedded_pictures(pictures, tmp_path):
    first, second = (path.read_bytes() for path in pictures)
    rows = [{"image_1": first, "image_2": other, "label": "cat"} for other in (second, None)]
    parquet.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    lists = [[{"bytes": each, "path": None} for each in files] for files in ([second], [first, second], [], [first])]
    features = datasets.Features(images=[datasets.Image()], label=datasets.Value("string"))
    listed = datasets.Dataset.from_dict({"images": lists, "label": ["cat"] * 4}, features).select(range(1, 4))
    for data in (tmp_path / "a.parquet", listed):
        digests = [content_digest(item.media) for item in read_dataset(data, DataConfig()).items]
        assert digests == [content_digest(Several(pictures)), content_digest(pictures[0])]
    assert content_digest(Several(pictures)) != content_digest(Several(pictures[::-1]))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_they_are_shown_apart_and_undistorted(pictures, layout):
    media = MediaLoader(6, layout).load(Several(pictures))
    assert (media.shape, media.cells) == ((2, 80, 80, 0.0), 1)
    red, blue = (np.asarray(image)[..., 1] == 0 for image in media.images)
    assert [(each.any(0).sum(), each.any(1).sum()) for each in (red, blue)] == [(80, 40), (20, 80)]


def test_the_file_at_fault_is_named(pictures, tmp_path):
    with pytest.raises(UnreadableMedia, match=r"c\.gif: no such file"):
        content_digest(Several((*pictures, tmp_path / "c.gif")))
    first, second = (Image.new("RGB", (8, 8), colour) for colour in ("red", "blue"))
    first.save(tmp_path / "c.gif", save_all=True, append_images=[second])
    with pytest.raises(UnreadableMedia, match=r"c\.gif: it is a video"):
        MediaLoader(6, "grid").load(Several((*pictures, tmp_path / "c.gif")))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_pictures_are_told_from_video(pictures, tmp_path, layout):
    write_video(tmp_path / "a.mp4")
    loaded = {file: MediaLoader(6, layout).load(file) for file in (pictures[0], Several(pictures), tmp_path / "a.mp4")}
    assert [shows_video(file, media.shape, media.cells) for file, media in loaded.items()] == [False, False, True]


def test_an_audit_shows_both(run, pairs):
    scorer = Follows(seen)
    assert not run(pairs, scorer, limit=4).skipped
    assert {len(media.images) for media, _ in scorer.calls} == {2}
    assert {seen(media, None) for media, _ in scorer.calls} == {*COLOURS, None}


@pytest.mark.slow
def test_they_pass_through_a_conflict_data_set_into_training(run, pairs, encoder, tmp_path):
    shared = {"encoder": encoder, "progress": False}
    folder = modbias.conflicts(pairs, out=tmp_path / "set", limit=16, **shared).folder
    originals = {content_digest(item.media) for item in read_dataset(pairs, DataConfig()).items}
    copies = {content_digest(item.media) for item in read_dataset(folder, DataConfig()).items}
    assert copies and copies <= originals
    model = tiny_models.save(tmp_path / "tiny", tiny_models.llava)
    trained = modbias.train(folder, model=model, out=tmp_path / "model", steps=2, **shared)
    assert not run(folder, trained.folder, limit=4).skipped
