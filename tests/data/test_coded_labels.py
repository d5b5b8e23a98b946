"""Labels that are written as 0 and 1."""

import pytest

from modbias.data.config import DataConfig
from modbias.data.dataset import read_dataset
from tests.data import folders


def test_a_roboflow_export(tmp_path):
    rows = "filename, Unlabeled, cat, red-fox\na.jpg, 0, 1, 0\nb.jpg, 0, 0, 1\nc.jpg, 1, 0, 0\nd.jpg, 0, 1, 1\n"
    files = {"_classes.csv": rows, "a.jpg": "", "b.jpg": ""}
    folders.lay_out(tmp_path, {f"{split}/{name}": files[name] for split in ("train", "test") for name in files})
    found, skipped = folders.read(tmp_path, "media label")
    assert found == [(tmp_path / "test/a.jpg", "cat"), (tmp_path / "test/b.jpg", "red fox")]
    assert sorted(skipped) == ["3", "4"]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("image,cat,dog\na.jpg,1.0,0.0\nb.jpg,0.0,1.0", ["cat", "dog"]),
        ("image,blurred,dark\na.jpg,1,1\nb.jpg,0,1", ["", ""]),
        ("image,start,end\na.jpg,0,1\nb.jpg,0,1", ["", ""]),
        ("cat,image,dog,site\n" + "1,a.jpg,0,x\n0,b.jpg,1,y\n" * 2 + "n/a,c.jpg,0,z", ["cat", "dog"] * 2),
        ("image,caption,day,night\na.jpg,A cat.,1,0\nb.jpg,A dog.,0,1", ["", ""]),
        ("image,label,dark\na.jpg,1,0\nb.jpg,0,1", ["1", "0"]),
    ],
)
def test_other_tables_are_one_hot_only_if_their_columns_exclude_each_other(tmp_path, rows, expected):
    dataset = read_dataset(folders.lay_out(tmp_path, {"items.csv": rows}), DataConfig(), labels_optional=True)
    assert [item.label for item in dataset.items] == expected


def test_digits_that_answer_yes_or_no(read):
    asked = {"Is it red?": 1, "Look. Does it fly or not?": "0.0", "How many are there?": 1, "Can you count them?": 3}
    dataset = read(*({"question": question, "label": label} for question, label in asked.items()))
    assert [item.label for item in dataset.items] == ["yes", "no", "1", "3"]
    assert "0 as no and 1 as yes" in dataset.notes[0]
    assert read({"question": "Is it red?", "label": 1, "conflict_label": 0}).items[0].conflict_label == "no"


def test_digits_that_may_mean_something_else_stay(read):
    assert [item.label for item in read(*({"question": "Is it red?", "label": n} for n in (1, 2))).items] == ["1", "2"]
    (item,) = read({"question": "Is it red? Say 0 for yes and 1 for no.", "label": 0}).items
    assert (item.label, item.options) == ("0", ("0", "1"))
