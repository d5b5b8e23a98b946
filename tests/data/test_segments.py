"""Parts of a video, and folders of frames."""

import base64
import io
import re
import shutil

import av
import pytest
from PIL import Image

import modbias
from modbias import InputError
from modbias.data.config import DataConfig
from modbias.data.dataset import read_dataset
from modbias.data.media.decoding import UnreadableMedia
from modbias.data.sampling import readable_samples
from tests import colours, tiny_models
from tests.colours import COLOURS, Follows, read_rows, seen, write_manifest
from tests.data.media.samples import STEP, numbers, read_frames, write_video


@pytest.fixture(autouse=True)
def video(tmp_path):
    """Sixty frames in 2.4 seconds."""
    write_video(tmp_path / "a.mp4")


@pytest.fixture
def frames(tmp_path):
    (folder := tmp_path / "frames" / "b").mkdir(parents=True)
    for n in range(60):
        Image.new("RGB", (64, 48), (n * STEP,) * 3).save(folder / f"frame_{n}.png")
    return folder


def shown(dataset):
    return [numbers(read_frames(item.media, 2, None)) for item in dataset.items]


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ({"start": 0.4, "end": 1.2 + 0.08}, [15, 26]),
        ({"Start Time": "00:00:01,5", "End Time": "0:02.5"}, [43, 54]),
        ({"start": "00:00:00:10", "end": "00:00:01;07"}, [15, 26]),
        ({"start": "0 days 00:00:00.400000", "end": "0 days 00:00:01.280000"}, [15, 26]),
        ({"time_start": 1, "duration": 1}, [31, 43]),
        ({"start": 1.5, "end": -1}, [43, 54]),
        ({"end_frame": 22}, [5, 16]),
        ({"start_ms": 400, "end_ms": 1280, "start_frame": 1, "end_frame": 2}, [15, 26]),
        ({"timestamp": [0.4, 1.28]}, [15, 26]),
        ({"start": "4.0E-01", "end": "\uff11\uff0e28 sec"}, [15, 26]),
        ({"start": 0.5, "end": 0.5}, [12, 12]),
        ({"from": 0.4, "to": 1.28}, [15, 26]),
        ({"onset_ms": 400, "offset_ms": 1280}, [15, 26]),
        ({"timestamp": [0.4, 1.28], "from": 0, "to": 1}, [15, 26]),
    ],
)
def test_a_video_is_cut_to_its_times(read, times, expected):
    assert shown(read(times)) == [expected]
    assert [item.media.name for item in read(times, start="").items] == ["a.mp4"]
    assert shown(read(times, start="")) == shown(read({}))


def test_times_that_are_named_are_always_cut_to(read):
    assert shown(read({"from": 0.2, "to": 2.5}, start="from", end="to")) == [[18, 46]]
    assert shown(read({"when": "0.4 - 1.28"}, start="when")) == [[15, 26]]


def test_faulty_times_cost_their_row(read, tmp_path):
    dataset = read({"start": 0, "end": 1}, {"start": 2, "end": 1}, {"start": "soon", "end": 1}, {"start": 9, "end": 10})
    samples, skipped = readable_samples(dataset, DataConfig(), tmp_path / "store", lambda steps, *_: steps)
    assert [sample.id for sample in samples] == ["1"]
    for entry, cause in zip(skipped, ["before it starts", "'start' is 'soon'", "starts at 9 seconds"], strict=True):
        assert cause in entry.reason
    assert "'start' is 'soon'" in read({}, {"start": "soon", "end": 1}).skipped[0].reason


def test_parts_of_one_video_differ_and_are_one_group(read, tmp_path):
    dataset = read({"start": 0, "end": 1}, {"start": 1, "end": 2}, {})
    samples, _ = readable_samples(dataset, DataConfig(layout="video"), tmp_path / "store", lambda steps, *_: steps)
    assert [len({getattr(each, name) for each in samples}) for name in ("content", "digest", "source")] == [3, 3, 1]
    assert [sample.shape.seconds for sample in samples] == [1, 1, 2.4]


def test_times_that_could_mean_two_things_are_refused(read, tmp_path):
    write_video(tmp_path / "cut.mp4")
    with pytest.raises(InputError, match=r"part of a.mp4, but lie outside cut.mp4. Add .*--column start=start"):
        read({"start": 0, "end": 1}, {"media": "cut.mp4", "start": 70, "end": 72.4})
    with pytest.raises(InputError, match="--column start=clip_start or --column start=start"):
        read({"start": 0, "clip_start": 0.5, "end": 1})


@pytest.mark.parametrize(
    "row",
    [
        {"start": 71, "end": 73.4},
        {"start": "1:11", "end": "1:12"},
        {"start": 0.2, "end": 2.5},
        {"start_frame": 0, "end_frame": 59},
        {"start": 0, "end": -1},
        {"offset": 1},
        {"from": "Paris", "to": "Rome"},
        {"media": "a.mkv", "start": 0, "end": 1},
        {"media": "a.jpg", "start": 3, "end": 9},
        {"start": "2020-01-02", "end": "a goal", "timestamp": "2020-01-02 10:00:00"},
        {"start": 0, "timestamp": 1600000000.5, "weekend": 1},
        {"mask": "m.png", "thumbnail": "t.jpg", "image_2": None, "frame_1": 12, "image_1": "a.mp4"},
        {"question": "What is in <image 1>? Look at <image 1> closely."},
        {"media": ["a.mp4"]},
    ],
)
def test_rows_that_are_about_their_one_whole_file(read, row):
    assert [item.media.stem for item in read(row).items] == ["a"]


def test_a_folder_of_frames_is_a_video(read, frames):
    assert shown(read({"media": "frames/b"}, {"media": "b"})) == shown(read({})) * 2
    assert shown(read({"media": "b", "start": 0.4, "end": 1.28, "fps": 25})) == [[15, 26]]
    assert shown(read({"media": "b", "end_frame": 22})) == [[5, 16]]
    (frames / "cover.png").touch()
    with pytest.raises(UnreadableMedia, match="are not frames"):
        shown(read({"media": "b"}))


@pytest.mark.usefixtures("frames")
def test_seconds_in_a_folder_of_frames_need_its_rate(tmp_path):
    manifest = write_manifest(tmp_path / "items.jsonl", [{"media": "b", "label": "cat", "start": 0.4, "end": 1.28}])
    with pytest.raises(InputError, match="--fps"):
        read_dataset(manifest, DataConfig())
    assert shown(read_dataset(manifest, DataConfig(fps=25))) == [[15, 26]]


@pytest.fixture(params=["video", "frames"])
def parts(request, tmp_path):
    """Eight videos that show each colour for a second, with an item for each second."""
    rows = []
    for n in range(8):
        (folder := tmp_path / f"clip{n}").mkdir()
        for place, (label, rgb) in enumerate(COLOURS.items()):
            image = Image.new("RGB", (32, 24), rgb)
            image.putpixel((31, 23), (n, 0, 7))
            for frame in (2 * place, 2 * place + 1):
                image.save(folder / f"{frame}.png")
            rows.append({"video": f"clip{n}", "label": label, "caption": f"Clip {n} is {label}.", "fps": 2})
            rows[-1] |= {"start": place, "end": place + 1}
        if request.param == "video":
            with av.open(folder.with_suffix(".mov"), "w") as container:
                stream = container.add_stream("png", rate=2, width=32, height=24, pix_fmt="rgb24")
                for file in sorted(folder.iterdir()):
                    container.mux(stream.encode(av.VideoFrame.from_image(Image.open(file).copy())))
                container.mux(stream.encode())
            shutil.rmtree(folder)
    return write_manifest(tmp_path / "items.jsonl", rows)


def test_an_audit_and_its_gallery_show_each_part(run, parts):
    result = run(parts, Follows(colours.read, seen), attack="caption")
    assert (result.plain.accuracy["VB"].value, result.skipped) == (1, [])
    pictures = re.findall(r'data:image/(?:jpeg|png|webp);base64,([^"]+)', result.report.read_text())
    opened = [Image.open(io.BytesIO(base64.b64decode(each))).convert("RGB") for each in pictures]
    assert opened
    for picture in opened:  # the first and the last frame of the grid have one colour
        first, last = picture.getpixel((8, 8)), picture.getpixel((picture.width - 16, picture.height - 16))
        assert first == pytest.approx(last, abs=30)


@pytest.mark.slow
def test_parts_pass_through_a_conflict_data_set_into_training(run, parts, encoder, tmp_path):
    shared = {"encoder": encoder, "progress": False}
    folder = modbias.conflicts(parts, out=tmp_path / "set", **shared).folder
    splits = [read_rows(folder / f"{split}.jsonl") for split in ("train", "validation", "test")]
    assert sum(len({row["media"] for row in rows if row["start"] is not None}) for rows in splits) == 8
    assert run(folder, Follows(seen), attack="caption").plain.accuracy["VB"].value == 1
    model = tiny_models.save(tmp_path / "tiny", tiny_models.llava)
    trained = modbias.train(folder, model=model, out=tmp_path / "model", steps=2, **shared)
    assert (trained.record.data.skipped, len(trained.record.losses)) == (0, 2)
