import base64
import pickle

import h5py
import numpy as np
import pytest

from modbias import InputError
from modbias.vqa.features import bottom_up
from modbias.vqa.features.regions import gather
from modbias.vqa.features.sources import feature_files, from_files
from tests.vqa.made_up import no_progress, tsv_row

VALUES = np.random.default_rng(0).random((3, 4, 5), np.float32)
IDS = [9, 25, 30]
PIXELS, FRACTIONS = np.tile([20, 20, 100, 50], (3, 4, 1)), [0.1, 0.2, 0.5, 0.5]


def read(path, images=("30", "9")):
    regions = from_files([path], images, no_progress).regions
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
    assert from_files([path := hdf5(tmp_path)], ["9"], no_progress).regions["9"].rows.path == path


@pytest.mark.parametrize("storage", [{}, {"compression": "gzip"}])
def test_a_corrected_id_map_gives_other_features(tmp_path, storage):
    before = from_files([path := hdf5(tmp_path, **storage)], ["9"], no_progress).fingerprint
    (tmp_path / "train36_imgid2idx.pkl").write_bytes(pickle.dumps({25: 0, 9: 1}))
    assert from_files([path], ["9"], no_progress).fingerprint != before
    np.testing.assert_array_equal(read(path, ["9"])[0], VALUES[[1]])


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
