"""A folder per label, and folders that only look like one."""

import pytest

from modbias import InputError
from modbias.data.config import DataConfig
from modbias.data.dataset import read_dataset
from tests.colours import Follows
from tests.data.folders import lay_out, read


def test_a_folder_per_label(tmp_path):
    files = {"cat/a.JPG": "", "cat/a.txt": "A cat.\n\n", "cat/._a.jpg": "", "train/x/b.mp4": "", "cat/Thumbs.db": ""}
    lay_out(tmp_path, files | {".cache/c.png": "", "README.md": "", "train/x/b.txt": "0 0.5 0.5 0.2 0.2"})
    (tmp_path / "cat/loop").symlink_to(tmp_path / "cat")
    assert read(tmp_path, "id label caption") == (
        [("cat/a.JPG", "cat", "A cat."), ("train/x/b.mp4", "train", None)],
        {},
    )


@pytest.mark.parametrize("splits", [("fold 1", "fold 2", "fold 3"), ("seg_a/seg_a", "seg_b/seg_b")])
def test_splits_are_told_by_their_structure(tmp_path, splits):
    lay_out(tmp_path, {f"{split}/{label}/a.png": "" for split in splits for label in ("cat", "dog")})
    with pytest.raises(InputError) as refusal:
        read(tmp_path, "id")
    assert f"Give {' or '.join(str(tmp_path / split) for split in splits)}." in str(refusal.value)
    assert read(tmp_path / splits[0], "label")[0] == [("cat",), ("dog",)]


def test_labels_that_look_like_splits_can_be_confirmed(tmp_path):
    lay_out(tmp_path, {f"{label}/{place}/a.png": "" for label in ("cat", "dog") for place in ("indoors", "outdoors")})
    with pytest.raises(InputError, match="--column label=folder"):
        read(tmp_path, "id")
    assert [item.label for item in read_dataset(tmp_path, DataConfig(column={"label": "folder"})).items] == [
        "cat",
        "cat",
        "dog",
        "dog",
    ]


@pytest.mark.parametrize(
    "files",
    [
        ["cat/images/a.png", "dog/images/a.png"],
        ["cat/siamese/a.png", "dog/pug/a.png"],
        [f"{label}/{file}" for label in ("cat", "dog") for file in ("a.png", "b.png", "blurred/c.png")],
    ],
)
def test_labels_may_have_folders_of_their_own(tmp_path, files):
    assert read(lay_out(tmp_path, dict.fromkeys(files, "")), "id")[0] == [(file,) for file in sorted(files)]


@pytest.mark.parametrize("out", ["runs/first", "results", "cat/results"])
def test_a_runs_own_pictures_are_no_label(run, tmp_path, out):
    folder = lay_out(tmp_path / "data", {"cat/a.png": "", "dog/b.png": "", "runs/notes.txt": ""})
    run(None, Follows(), out=folder / out, limit=4)
    assert any((folder / out).rglob("*.gif"))
    assert read(folder, "id")[0] == [("cat/a.png",), ("dog/b.png",)]


def test_a_conflict_data_set_is_no_label_but_a_users_runs_are(tmp_path):
    lay_out(tmp_path, {"runs/a.mp4": "", "walks/b.mp4": "", "set/media/c.png": "", "set/modbias-conflicts.json": {}})
    assert read(tmp_path, "label")[0] == [("runs",), ("walks",)]
