"""Data as it is downloaded, exported or held in Python, and the split that each command takes of it."""

import datetime
import subprocess
import sys

import datasets
import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image

from modbias import InputError
from modbias.data.config import DataConfig
from modbias.data.dataset import read_dataset
from tests.colours import Follows
from tests.data.folders import lay_out, read
from tests.data.media.samples import read_frames


def taken(data, for_training=False, **options):
    dataset = read_dataset(data, DataConfig(**options), for_training=for_training, labels_optional=not for_training)
    return [item.label for item in dataset.items], " ".join(dataset.notes)


def table(label, media="a.png"):
    return f"media,label\n{media},{label}\n"


@pytest.mark.parametrize(
    "folder", ["{}", "pets/pets/{}", "{}/images", "seg_{0}/seg_{0}"], ids=["plain", "wrapped", "inner", "by structure"]
)
def test_split_folders_over_label_folders(tmp_path, folder):
    files = [f"{folder.format(split)}/{label}/{split}.png" for split in ("train", "val", "test") for label in "xy"]
    lay_out(tmp_path, dict.fromkeys([*files, "README.md"], ""))
    for options, split in [({}, "test"), ({"for_training": True}, "train"), ({"split": "validation"}, "val")]:
        training = options.pop("for_training", False)
        dataset = read_dataset(tmp_path, DataConfig(**options), for_training=training)
        assert [(item.id, item.label) for item in dataset.items] == [(f"{x}/{split}.png", x) for x in "xy"]
        assert split in dataset.name
        assert split in dataset.notes[0].partition(" from ")[0]
    with pytest.raises(InputError, match="has no split 'holdout'"):
        taken(tmp_path, split="holdout")


def test_labels_with_a_splits_word_in_their_names_stay_labels(tmp_path):
    lay_out(
        tmp_path, {"freight_train/a.png": "", "test_tube/b.png": "", "train/c.png": "", "train/c.json": {"file": 1}}
    )
    assert taken(tmp_path) == (["freight train", "test tube", "train"], "")


@pytest.mark.parametrize(
    "name", ["{}.csv", "set_v1p0_{}.csv", "annotations/{}.csv", "{}/metadata.csv", "data/{}/labels.csv"]
)
def test_a_manifest_for_each_split(tmp_path, name):
    lay_out(tmp_path, {name.format(split): table(split) for split in ("train", "val", "test")})
    lay_out(tmp_path, {"images/a.png": "", name.format("test").replace(".csv", "_classes.csv"): "n,name\n1,cat\n"})
    assert taken(tmp_path)[0] == ["test"]
    assert taken(tmp_path, for_training=True)[0] == ["train"]
    assert taken(tmp_path, split="dev")[0] == ["val"]
    assert read(tmp_path, "media")[0] == [(tmp_path / "images/a.png",)]


@pytest.mark.parametrize("withheld", ["media\na.png\n", table("?"), table("")])
def test_an_audit_passes_over_a_test_split_without_labels(tmp_path, withheld):
    lay_out(tmp_path, {"train.csv": table("train"), "dev.csv": table("dev"), "test.csv": withheld})
    labels, note = taken(tmp_path)
    assert labels == ["dev"]
    assert "since test has no labels" in note


def test_training_never_takes_held_out_data_unasked(tmp_path):
    lay_out(tmp_path, {"val.csv": table("val"), "test.csv": table("test")})
    with pytest.raises(InputError, match="has no train split"):
        taken(tmp_path, for_training=True)
    assert taken(tmp_path, for_training=True, split="val")[0] == ["val"]


def test_subsets_are_named_and_then_chosen_or_joined(tmp_path):
    lay_out(
        tmp_path,
        {f"{x}/{split}.csv": table(f"{x} {split}") for x in ("Art", "Art_Theory") for split in ("dev", "test")},
    )
    with pytest.raises(InputError, match=r"several manifests \(Art/test.csv, Art_Theory/test.csv\)"):
        taken(tmp_path)
    assert taken(tmp_path, subset="Art")[0] == ["Art test"]
    assert taken(tmp_path, subset="all", split="dev")[0] == ["Art dev", "Art_Theory dev"]
    with pytest.raises(InputError, match="has no subset 'Music'"):
        taken(tmp_path, subset="Music")


def test_tables_of_different_data_sets_are_not_taken_for_splits(tmp_path):
    with pytest.raises(InputError, match="several manifests"):
        taken(lay_out(tmp_path, {"birds/train.csv": table("x"), "cars/val.csv": table("y")}))


def test_a_split_column_is_read_in_any_case(tmp_path):
    lay_out(tmp_path, {"items.csv": "media,label,split\na.png,x,train\nb.png,y,Val\n"})
    assert taken(tmp_path) == (["y"], "Took the rows of val, as held-out data. --split takes another, or all: train.")
    assert taken(tmp_path, split="validation") == (["y"], "")
    with pytest.raises(InputError, match="It holds train, val"):
        taken(tmp_path, split="test")


@pytest.fixture
def imagefolder(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    for place, colour in [("train/x", "red"), ("train/y", "lime"), ("test/x", "blue"), ("test/y", "white")]:
        lay_out(tmp_path / "set" / place, {"metadata.jsonl": {"file_name": "1.png", "label": colour}})
        Image.new("RGB", (8, 8), colour).save(tmp_path / "set" / place / "1.png")
    return tmp_path / "set"


def seen(data, **options):
    items = read_dataset(data, DataConfig(**options)).items
    return [(item.label, read_frames(item.media, 1, None)[0].getpixel((0, 0))) for item in items]


def test_an_imagefolder_is_read_as_its_own_loader_reads_it(imagefolder, tmp_path):
    splits = datasets.load_dataset("imagefolder", data_dir=str(imagefolder))
    splits.save_to_disk(tmp_path / "saved")
    for split in ("train", "test"):
        splits[split].to_parquet(tmp_path / "repository" / "data" / f"{split}-00000-of-00001.parquet")
    for split in (None, "train"):
        expected = [(row["label"], row["image"].getpixel((0, 0))) for row in splits[split or "test"]]
        for data in (imagefolder, splits, f"hf:{imagefolder}", tmp_path / "saved", tmp_path / "repository"):
            assert sorted(seen(data, split=split)) == sorted(expected)


def test_only_a_prefix_leads_to_the_hub(monkeypatch):
    def refuse(*_, **__):
        raise ConnectionError("no network")

    monkeypatch.setattr(datasets, "load_dataset", refuse)
    with pytest.raises(InputError, match=r"dta/items does not exist.* give hf:dta/items"):
        taken("dta/items")
    with pytest.raises(InputError, match="hf:owner/name cannot be loaded: no network"):
        taken("hf://datasets/owner/name")


def test_a_videofolder(tmp_path):
    for split in ("train", "test"):
        lay_out(tmp_path / split, {"metadata.csv": f"file_name,label\nclips/1.mp4,{split}\n", "clips/1.mp4": ""})
    assert read(tmp_path, "media label")[0] == [(tmp_path / "test/clips/1.mp4", "test")]


def test_a_label_studio_export(tmp_path):
    export = "annotation_id,annotator,choice,created_at,id,image,lead_time\n"
    export += "1,1,Cat,2024-03-01T10:00:00Z,5,/data/upload/7/4e264230-tabby.jpg,2.5\n"
    lay_out(tmp_path, {"project-7-at-2024-03-01.csv": export, "photos/tabby.jpg": ""})
    assert read(tmp_path, "media label", column={"label": "choice"})[0] == [(tmp_path / "photos/tabby.jpg", "Cat")]


def test_a_cvat_export(tmp_path):
    def image(name, *labels):
        tags = "".join(
            f'<tag label="{x}" source="manual"><attribute name="Caption">A {x}.</attribute></tag>' for x in labels
        )
        return f'<image id="0" name="{name}" width="8" height="8">{tags}</image>'

    images = image("a.png", "cat") + image("b.png") + image("c.png", "cat", "dog")
    lay_out(tmp_path / "xml", {"annotations.xml": f"<annotations>{images}</annotations>", "images/a.png": ""})
    rows, skipped = read(tmp_path / "xml", "media label caption")
    assert (rows, sorted(skipped)) == ([(tmp_path / "xml/images/a.png", "cat", "A cat.")], ["b.png", "c.png"])
    lay_out(tmp_path / "imagenet", {"cat/a.png": "", "dog/b.png": "", "no_label/c.png": ""})
    assert taken(tmp_path / "imagenet")[0] == ["cat", "dog"]


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me", "first"])
    for split in ("Train", "Test"):
        sheet = book.create_sheet(split)
        for row in [
            ["Our items"],
            [],
            ["ID", "Media", "Label", "Caption"],
            [7, "a.png", split, 0.1 + 0.2],
            [],
            ["007", "b.png", 2.0],
        ]:
            sheet.append(row)
    book.save(tmp_path / "items.xlsx")
    assert read(tmp_path, "id label caption")[0] == [("7", "Test", "0.3"), ("007", "2", None)]
    assert taken(tmp_path / "items.xlsx", for_training=True)[0] == ["Train", "2"]
    lay_out(tmp_path, {"items.csv": table("cat"), "cut.xlsx": "PK"})
    assert taken(tmp_path) == (["cat"], "")
    with pytest.raises(InputError, match=r"cut\.xlsx cannot be read"):
        taken(tmp_path / "cut.xlsx")


def test_a_list_of_dicts_and_a_dataframe(tmp_path):
    Image.new("RGB", (8, 8), "red").save(path := tmp_path / "red.png")
    forms = [path, str(path), path.read_bytes(), Image.open(path).copy(), {"bytes": path.read_bytes(), "path": None}]
    rows = [{"Image": form, "label": np.int64(1), "taken": datetime.date.min} for form in forms]
    rows += [{"Image": np.array([str(path)]), "label": 1}, {"Image": path, "label": None}]
    assert seen(rows) == seen(pd.DataFrame(rows)) == [("1", (255, 0, 0))] * 6
    assert read(pd.DataFrame({"id": ["x"], "media": "a.png", "label": "cat"}).set_index("id"), "id")[0] == [("x",)]
    with pytest.raises(InputError, match="Row 1 is a str"):
        taken(["a.png"])


def test_predictions_make_a_dataframe(run):
    result = run(None, Follows(), limit=4)
    frame = pd.DataFrame(result.predictions())
    assert frame[["item", "options"]].to_numpy().tolist() == [[row.item, row.options] for row in result.predictions()]
    assert set(frame) == set(next(result.predictions()).model_dump())


@pytest.mark.slow
def test_reading_a_manifest_imports_no_other_formats_library(tmp_path):
    lay_out(tmp_path, {"items.csv": table("cat")})
    code = (
        "import sys; from modbias.data.dataset import *; read_dataset(sys.argv[1], DataConfig());"
        "print({'datasets', 'openpyxl', 'pandas', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [("items.csv", "media,label,split", "a.png,{1},{0}"), ("metadata.csv", "file_name,label", "{0}/a.png,{1}")],
)
def test_one_table_of_all_splits_gives_each_command_its_own(tmp_path, name, header, row):
    rows = [row.format(*each) for each in [("train", "x"), ("val", "y"), ("test", "")]]
    lay_out(tmp_path, {name: "\n".join([header, *rows])})
    labels, note = taken(tmp_path)
    assert labels == ["y"]
    assert note.startswith("Took the rows of val, since test has no labels.")
    assert taken(tmp_path, for_training=True)[0] == taken(tmp_path, split="train")[0] == ["x"]
    assert taken(tmp_path, split="all")[0] == ["x", "y"]


def test_a_file_that_is_a_split_keeps_rows_that_came_from_others(tmp_path):
    lay_out(tmp_path, {"test.csv": "media,label,split\na.png,x,train\nb.png,y,val\n"})
    assert taken(tmp_path) == (["x", "y"], "Took the rows of every split. --split takes one.")


@pytest.mark.parametrize("splits", [("",), ("train/", "test/")])
@pytest.mark.parametrize(
    "beside",
    [
        {"classes.csv": "id,name\n0,cat\n1,dog\n"},
        {"class_indices.json": {"0": "cat", "1": "dog"}},
        {"sample_submission.csv": "file,label\na.png,0\n"},
    ],
)
def test_a_table_beside_label_folders_that_is_no_manifest_is_passed_over(tmp_path, splits, beside):
    lay_out(tmp_path, {f"{split}{label}/a.png": "" for split in splits for label in ("cat", "dog")} | beside)
    assert taken(tmp_path)[0] == ["cat", "dog"]


def test_a_table_of_ids_is_not_passed_over_for_its_folders(tmp_path):
    lay_out(tmp_path, {"batch1/7.png": "", "batch2/8.png": "", "labels.csv": "id,label\n7,cat\n8,dog\n"})
    with pytest.raises(InputError, match="--column media=id"):
        taken(tmp_path)


def test_label_folders_over_split_folders(tmp_path):
    lay_out(tmp_path, {f"{label}/{split}/1.png": "" for label in ("green", "red") for split in ("train", "test")})
    for options, split in [({}, "test"), ({"split": "test"}, "test"), ({"split": "train"}, "train")]:
        assert read(tmp_path, "id label", **options)[0] == [(f"{x}/{split}/1.png", x) for x in ("green", "red")]
    assert "Took train" in taken(tmp_path, for_training=True)[1]
    assert len(taken(tmp_path, column={"label": "folder"})[0]) == 4
    assert taken(tmp_path, column={"label": "folder"}, split="test")[0] == ["green", "red"]
