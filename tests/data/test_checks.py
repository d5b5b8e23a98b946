"""Rows that are about a part of a video, or about a picture that they lack."""

import pytest

from modbias import InputError
from tests.data.media.samples import write_video


@pytest.fixture
def video(tmp_path):
    """Sixty frames in 2.4 seconds."""
    write_video(tmp_path / "a.mp4")


@pytest.mark.usefixtures("video")
@pytest.mark.parametrize(
    ("times", "named"),
    [
        ({"start": 0, "end": 1.5}, "'start' and 'end'"),
        ({"Start Time": "00:00:01,5", "End Time": "0:03"}, "'start_time' and 'end_time'"),
        ({"time_start": 1, "duration": 1}, "'time_start'"),
        ({"end_frame": 20}, "'end_frame'"),
        ({"start_ms": 500, "end_ms": 900}, "'start_ms' and 'end_ms'"),
        ({"timestamp": [0.5, 1]}, "'timestamp'"),
    ],
)
def test_a_part_of_a_video_is_not_shown_whole_unasked(read, times, named):
    with pytest.raises(InputError, match=f"line 2: the times in {named} .*--column start="):
        read({}, times)
    assert len(read({}, times, start="").items) == 2
    with pytest.raises(InputError, match="cannot be read from a column"):
        read(times, start="begin")


@pytest.mark.usefixtures("video")
def test_two_parts_of_one_file_are_refused_in_any_unit(read):
    with pytest.raises(InputError, match="line 2: the times"):
        read({"start": 500, "end": 900}, {"start": 1000, "end": 2000})


@pytest.mark.usefixtures("video")
@pytest.mark.parametrize(
    "row",
    [
        {"start": 71, "end": 73.4},
        {"start": "1:11", "end": "1:12"},
        {"start": 0.2, "end": 2.5},
        {"start_frame": 0, "end_frame": 59},
        {"start": 0, "end": -1},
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


@pytest.mark.parametrize(
    "row",
    [
        {"question": "What is in <image 2>?"},
        {"question": "<image> <image> What changed?"},
        {"question": "Is <image 0> like <image 1>?"},
        {"question": "Which?", "options": ["cat", "<image 2>"]},
    ],
)
def test_a_question_about_a_missing_picture_is_left_out(read, row):
    dataset = read(row | {"media": ["a.png", "b.png"]}, row)
    assert ([item.id for item in dataset.items], [entry.item for entry in dataset.skipped]) == (["1"], ["2"])
    assert "refers to 2 pictures, and the item has 1" in dataset.skipped[0].reason
    assert len(read({}, row, more_media="").items) == 2
