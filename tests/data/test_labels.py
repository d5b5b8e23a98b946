"""Folder names as words."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modbias.data.labels import folder_labels, spelling
from tests.data.folders import lay_out, read

WORDS = {
    "BodyWeightSquats": "Body Weight Squats",
    "golden_retriever": "golden retriever",
    "goldenRetriever": "golden Retriever",
    "n02099601-golden_retriever": "golden retriever",
    "001.Black_footed_Albatross": "Black footed Albatross",
    "Tomato___Late_blight": "Tomato Late blight",
    "BMW_X5": "BMW X5",
    "Sony_PlayStation": "Sony PlayStation",
    "RidingABike": "Riding A Bike",
    "TVRemote": "TV Remote",
    "WatchingTV": "Watching TV",
    "CaféAuLait": "Café Au Lait",
    "age_18_25": "age 18_25",
}
KEPT = [
    "iPhone",
    "McDonalds",
    "MacBook",
    "macOS",
    "LeBron",
    "HTML5",
    "T-shirt",
    "SUVs",
    "n02099601",
    "3.5mm",
    "_",
    "猫",
]


@pytest.mark.parametrize(("name", "words"), [*WORDS.items(), *zip(KEPT, KEPT, strict=True)])
def test_a_name_becomes_words(name, words):
    assert folder_labels([name]) == {name: words}


@given(
    st.sets(
        st.lists(st.sampled_from(["Red", "Card", "red", "_", " ", "-", "001."]), min_size=1, max_size=4).map("".join)
    )
)
def test_names_that_read_differently_still_do(names):
    labels = folder_labels(names).values()
    assert all(labels)
    assert len(set(map(spelling, labels))) >= len(set(map(spelling, names)))


def test_only_a_folders_label_changes(tmp_path):
    folders = ["PushUps", "n02012849-crane", "n03126707-crane"]
    lay_out(tmp_path, {f"{name}/a.png": "" for name in folders})
    assert read(tmp_path, "id label group")[0] == [
        (f"{name}/a.png", label, None) for name, label in zip(folders, ["Push Ups", *folders[1:]], strict=True)
    ]
    assert read(lay_out(tmp_path, {"a.csv": "media,label\nPushUps/a.png,PushUps"}), "label")[0] == [("PushUps",)]


def test_two_spellings_of_a_folder_are_one_label(tmp_path):
    lay_out(tmp_path, {"Red-card/a.png": "", "red_card/a.png": "", "red_card/b.png": ""})
    assert read(tmp_path, "label")[0] == [("red_card",)] * 3
