import base64
import pickle
import shutil

import h5py
import numpy as np
import pytest
import torch
from PIL import Image
from transformers import AutoImageProcessor, SiglipVisionModel

from modbias import InputError, vqa
from modbias.models.config import SIGLIP
from modbias.vqa.data.corpus import QuestionFiles
from modbias.vqa.features import bottom_up
from modbias.vqa.features.regions import FEATURES, gather, open_cache
from modbias.vqa.features.siglip import Siglip
from modbias.vqa.features.sources import GRID, Pixels, feature_files, from_files, from_photos
from tests.vqa.made_up import records, tsv_row, write_pair, write_tsv

VALUES = np.random.default_rng(0).random((3, 4, 5), np.float32)
IDS = [9, 25, 30]
PIXELS, FRACTIONS = np.tile([20, 20, 100, 50], (3, 4, 1)), [0.1, 0.2, 0.5, 0.5]


def unwatched(steps, *_):
    return steps


def read(path, images=("30", "9")):
    regions = from_files([path], images, unwatched).regions
    return gather([regions[image] for image in images])


def tsv(folder, columns=6, edit=str):
    names = IDS if columns == 6 else [f"COCO_val2014_{n:012}" for n in IDS]
    text = "".join(tsv_row(name, rows, columns=columns) for name, rows in zip(names, VALUES, strict=True))
    (folder / "features.tsv").write_bytes(edit(text).encode())
    return folder / "features.tsv"


def hdf5(folder, **storage):
    with h5py.File(folder / "train36.hdf5", "w") as file:
        file["spatial_features"] = np.tile([*FRACTIONS, 0.4, 0.3], (3, 4, 1))
        file.create_dataset("image_features", data=VALUES, **storage)
    (folder / "train36_imgid2idx.pkl").write_bytes(pickle.dumps({name: row for row, name in enumerate(IDS)}, 0))
    return folder / "train36.hdf5"


def transposed(folder):
    with h5py.File(folder / "trainval36.h5", "w") as file:
        file.update(features=VALUES.mT, boxes=PIXELS.mT, ids=IDS, widths=[200] * 3, heights=[100] * 3)
    return folder / "trainval36.h5"


def upright(folder):
    with h5py.File(folder / "own.h5", "w") as file:
        file.update(features=VALUES, boxes=PIXELS, ids=IDS, widths=[200] * 3, heights=[100] * 3)
    return folder / "own.h5"


FORMS = {
    "upright": upright,
    "6 columns": tsv,
    "10 columns": lambda folder: tsv(folder, 10),
    "Windows": lambda folder: tsv(folder, edit=lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n")),
    "header": lambda folder: tsv(folder, edit=lambda text: "image_id\tw\th\tnum_boxes\tboxes\tfeatures\n" + text),
    "bytes": lambda folder: tsv(
        folder, edit=lambda text: text.replace("\t4\t", "\t4\tb'").replace("==\t", "=='\tb'").replace("\n", "'\n")
    ),
    "HDF5": hdf5,
    "float64": lambda folder: hdf5(folder, dtype=">f8"),
    "compressed": lambda folder: hdf5(folder, compression="gzip"),
    "transposed": transposed,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_features(tmp_path, form):
    features, boxes, region_mask = read(path := FORMS[form](tmp_path))
    np.testing.assert_array_equal(features, VALUES[[2, 0]])
    np.testing.assert_allclose(boxes, np.tile(FRACTIONS, (2, 4, 1)), rtol=1e-6)
    assert region_mask.all() and bottom_up.holds_features(path)


def test_a_plain_hdf5_file_is_mapped_where_it_lies(tmp_path):
    assert from_files([path := hdf5(tmp_path)], ["9"], unwatched).regions["9"].rows.path == path


@pytest.mark.parametrize("storage", [{}, {"compression": "gzip"}])
def test_a_corrected_id_map_gives_other_features(tmp_path, storage):
    before = from_files([path := hdf5(tmp_path, **storage)], ["9"], unwatched).fingerprint
    (tmp_path / "train36_imgid2idx.pkl").write_bytes(pickle.dumps({25: 0, 9: 1}))
    assert from_files([path], ["9"], unwatched).fingerprint != before
    np.testing.assert_array_equal(read(path, ["9"])[0], VALUES[[1]])


def test_features_without_boxes_or_with_nan_give_no_figures(tmp_path, train):
    data = write_pair(tmp_path / "data", records(80))
    values = np.ones((40, 4, 5))
    values[int(QuestionFiles(data).corpus().test[0].image)] = np.nan
    with h5py.File(data / "features.h5", "w") as file:
        file.update(features=values, ids=range(40))
    for backbone, message in (("ban", "needs the regions' boxes"), ("updn", "scores are not finite")):
        with pytest.raises(InputError, match=message):
            train(data, backbone=backbone)


def test_genuine_rows(shared_data):
    path = shared_data / "format_samples/bottom_up_tsv/train2014_obj36.tsv"
    features, boxes, _ = read(path, ["132417"])
    assert features.shape == (1, 36, 2048)
    assert features.tobytes() == base64.b64decode(path.read_text().splitlines()[0].split("\t")[-1])
    assert (boxes.max((0, 1))[2:] == pytest.approx(1, abs=0.01)) and bottom_up.holds_features(path)


def test_a_tsv_is_converted_once_and_again_when_it_changes(tmp_path):
    path, converted = tsv(tmp_path), []
    for _ in range(2):
        from_files([path], ["9"], lambda steps, *_: converted.append(1) or steps)
    assert converted == [1]
    path.write_text(tsv_row(9, VALUES[1]))
    np.testing.assert_array_equal(read(path, ["9"])[0], VALUES[[1]])


def test_a_row_that_a_kill_cut_short_is_written_over():
    with open_cache("killed") as cache:
        cache.add("a", VALUES[0], GRID[:4])
        with (cache.folder / FEATURES).open("ab") as file:
            file.write(b"half a row")
        cache.add("b", VALUES[1, :2], GRID[:2])
        features, _, region_mask = gather(list(cache.regions("ab").values()))
    np.testing.assert_array_equal(features[region_mask], np.vstack([VALUES[0], VALUES[1, :2]]))
    assert not features[~region_mask].any()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:-30], "line 3 is not a row of bottom-up features"),
        (lambda text: text.replace("\t", ",", 1), "line 1 .*5 columns"),
        (lambda text: text + tsv_row(31, np.ones((4, 6))), "line 4 .*have 6 numbers"),
        (lambda text: text + tsv_row(31, np.full((4, 5), np.nan)), "not finite"),
        (lambda text: text.replace("30\t", "31\t"), "1 of 2 images have no features in features.tsv, such as 30"),
    ],
)
def test_faulty_features_are_named(tmp_path, edit, message):
    with pytest.raises(InputError, match=message):
        read(tsv(tmp_path, edit=edit))


def test_faulty_hdf5_is_named(tmp_path):
    path = hdf5(tmp_path)
    (tmp_path / "train36_imgid2idx.pkl").unlink()
    with pytest.raises(InputError, match=r"Put train36_imgid2idx\.pkl beside it"):
        read(path)
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(InputError, match="not a whole HDF5 file"):
        read(*feature_files([tmp_path]))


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
        from_photos({"1": [shapes / "images/1.png", shapes / "images/2.png"]}, ["1"], Pixels(), unwatched)


def test_siglip_trains_from_photos_once_and_answers_about_a_new_one(tmp_path, train, monkeypatch):
    data = write_pair(tmp_path / "data", records(60))
    for n in range(31):
        photo = Image.new("RGB", (320, 240), (n % 4 * 60 + n // 30, 90, 200))
        photo.paste("red", (250, 0, 320, 60))
        photo.save(data / f"COCO_val2014_{n:012}.png")
    run, new = train(data), data / f"COCO_val2014_{30:012}.png"
    classifier = vqa.Classifier(run.folder)
    assert classifier.ask(new, "How many dogs?").answer in classifier.config.answers

    pixels = AutoImageProcessor.from_pretrained(SIGLIP)(images=photo, return_tensors="pt").pixel_values
    with torch.no_grad():
        patches = SiglipVisionModel.from_pretrained(SIGLIP)(pixels).last_hidden_state.view(14, 14, -1)
    top_right = classifier._encoder.encode([photo])[0, 5]
    assert GRID[5].tolist() == pytest.approx([5 / 6, 0, 1, 1 / 6])
    np.testing.assert_allclose(top_right, patches[:3, 11:].mean((0, 1)), atol=1e-3)

    monkeypatch.delattr(Siglip, "encode")
    assert train(data, "again").summary == run.summary
