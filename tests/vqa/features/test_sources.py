import shutil

import h5py
import numpy as np
import pytest
from PIL import Image

from modbias import InputError, vqa
from modbias.vqa.data.corpus import QuestionFiles
from modbias.vqa.features.sources import Pixels, from_photos
from tests.vqa.made_up import no_progress, records, write_pair, write_tsv


def test_features_without_boxes_or_with_nan_give_no_figures(tmp_path, train):
    data = write_pair(tmp_path / "data", records(80))
    values = np.ones((40, 4, 5))
    values[int(QuestionFiles(data).corpus().test[0].image)] = np.nan
    with h5py.File(data / "features.h5", "w") as file:
        file.update(features=values, ids=range(40))
    for backbone, message in (("ban", "needs the regions' boxes"), ("updn", "scores are not finite")):
        with pytest.raises(InputError, match=message):
            train(data, backbone=backbone)


def test_feature_files_beside_the_questions_train_and_answer(tmp_path, train):
    data = write_pair(tmp_path / "data", records(80))
    (data / "notes.tsv").write_text("a\tb\n1\t2\n")
    features = write_tsv(data / "features.tsv", range(40))
    run = train(data)
    answer = vqa.ask(run.folder, "COCO_val2014_000000000007.jpg", "How many dogs?", features=features)
    assert answer.unknown_words == ["dogs"]
    assert answer.attention.sum() == pytest.approx(1)
    with pytest.raises(InputError, match="Give --features"):
        vqa.ask(run.folder, "7.jpg", "How many dogs?")


def test_missing_and_broken_photos_are_named_before_any_is_encoded(shapes, tmp_path, train, monkeypatch):
    data = shutil.copytree(shapes, tmp_path / "data")
    monkeypatch.delattr(Pixels, "encode")
    Image.new("RGB", (9, 9), "pink").save(data / "images/0.png")
    (data / "images/100.png").write_bytes(b"not a photo")
    with pytest.raises(InputError, match=r"Cannot read .*100\.png"):
        train(data)
    (data / "images/5.png").unlink()
    with pytest.raises(InputError, match="1 of 204 images have no photo, such as 5"):
        train(data)
    assert not (tmp_path / "run").exists()


def test_two_different_photos_of_one_name_are_refused(shapes):
    with pytest.raises(InputError, match="could be"):
        from_photos({"1": [shapes / "images/1.png", shapes / "images/2.png"]}, ["1"], Pixels(), no_progress)
