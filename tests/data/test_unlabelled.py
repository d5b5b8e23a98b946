"""Data without labels."""

import pytest

from modbias import InputError
from modbias.data.config import DataConfig
from modbias.data.dataset import read_dataset
from tests.colours import write_manifest
from tests.data.folders import lay_out


def read(data, **renamed):
    return read_dataset(data, DataConfig(column=renamed), labels_optional=True)


@pytest.fixture
def manifest(tmp_path):
    return lambda *rows: write_manifest(tmp_path / "items.jsonl", [{"media": "a.png"} | row for row in rows])


@pytest.mark.parametrize(
    "row",
    [
        {},
        {"caption": "A cat."},
        {"question": "What is it?", "options": ["cat", "dog"]},
        {"question": "What is it? A: its kind, B: its name"},
        {"question": "What is it?", "answer_a": "cat", "answer_b": "dog"},
    ],
)
def test_items_are_read_with_empty_labels(manifest, row):
    dataset = read(manifest(row, row))
    assert ([item.label for item in dataset.items], dataset.skipped) == (["", ""], [])
    assert not dataset.has_labels
    assert not dataset.numbered_labels
    with pytest.raises(InputError, match="no 'label' column"):
        read_dataset(manifest(row), DataConfig())


@pytest.mark.parametrize("column", ["category", "class_name", "labels", "lable", "ground_truth", "correct_option"])
def test_a_column_that_looks_like_labels_is_refused_by_name(manifest, column):
    with pytest.raises(InputError, match=f"--column label={column} to use that, or --column label= to"):
        read(manifest({column: "cat"}))
    assert read(manifest({column: "cat"}), label=column).has_labels
    assert not read(manifest({column: "cat"}), label="").has_labels


def test_a_label_column_counts_until_it_is_waived(manifest):
    dataset = read(manifest({"label": "1"}, {}))
    assert (dataset.has_labels, dataset.numbered_labels, dataset.skipped[0].reason) == (
        True,
        True,
        "line 2 has no label",
    )
    assert [item.label for item in read(manifest({"label": "1"}, {}), label="").items] == ["", ""]
    with pytest.raises(InputError, match="'label' column is empty"):
        read(manifest({"label": ""}))


@pytest.mark.parametrize("inside", ["", "images/"])
def test_a_folder_of_media(tmp_path, inside):
    files = {f"{inside}a.jpg": "", f"{inside}a.txt": "A cat.\n", f"{inside}b.mp4": ""}
    lay_out(tmp_path, files | {"runs/one/modbias.json": {}, "runs/one/c.png": ""})
    assert [(item.id, item.label, item.caption) for item in read(tmp_path).items] == [
        (f"{inside}a.jpg", "", "A cat."),
        (f"{inside}b.mp4", "", None),
    ]


def test_a_folder_with_a_metadata_file(tmp_path):
    lay_out(tmp_path, {"a.jpg": "", "metadata.csv": "file_name,caption\na.jpg,A cat.\n"})
    assert [(item.media.name, item.caption) for item in read(tmp_path).items] == [("a.jpg", "A cat.")]


def test_folders_are_labels_until_they_are_waived(tmp_path):
    lay_out(tmp_path, {"train/cat/a.jpg": "", "train/dog/b.jpg": ""})
    assert [item.label for item in read(tmp_path / "train").items] == ["cat", "dog"]
    assert [item.label for item in read(tmp_path).items] == ["cat", "dog"]
    assert [item.label for item in read(tmp_path, label="").items] == ["", ""]


@pytest.mark.parametrize("mark", ["?", "Hidden", -1, ["?"]])
def test_withheld_answers_are_no_labels(manifest, mark):
    row = {"question": "What is it?", "answer": mark}
    with pytest.raises(InputError, match=r"'answer' are withheld.*--column label= to"):
        read(manifest(row, row))
    assert [item.label for item in read(manifest(row, row), label="").items] == ["", ""]
    assert len(read(manifest(row, row | {"answer": "cat"})).items) == 2
