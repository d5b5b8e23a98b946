import os
import pickle

import numpy as np
import pytest

from modbias import InputError
from modbias.vqa.data.pickles import read_mapping


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_pickles_of_numbers_are_read(tmp_path, protocol):
    given = {1: np.array([[0.5], [2]], "<f4"), np.int64(2): np.arange(3, dtype=">i8"), "3": [np.float64(0.25)], 4: 7}
    (tmp_path / "hints.pkl").write_bytes(pickle.dumps(given, protocol))
    read = {name: np.asarray(value).tolist() for name, value in read_mapping(tmp_path / "hints.pkl").items()}
    assert read == {"1": [0.5, 2], "2": [0, 1, 2], "3": [0.25], "4": 7}


def test_a_python_2_pickle_is_read(tmp_path):
    (tmp_path / "hints.pkl").write_bytes(
        b"(dI5\ncnumpy.core.multiarray\n_reconstruct\n(cnumpy\nndarray\n(I0\ntS'b'\ntR(I1\n(I1\ntcnumpy\ndtype\n"
        b"(S'f4'\nI0\nI1\ntR(I3\nS'<'\nNNNI-1\nI-1\nI0\ntbI00\nS'\\x00\\x00\\x80?'\ntbs."
    )
    assert read_mapping(tmp_path / "hints.pkl")["5"].tolist() == [1.0]


def test_a_pickle_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for value, message in ((Trap(), "it would run"), (np.array([None]), "not of numbers")):
        (tmp_path / "hints.pkl").write_bytes(pickle.dumps({1: value}))
        with pytest.raises(InputError, match=message):
            read_mapping(tmp_path / "hints.pkl")
    assert not (tmp_path / "ran").exists()
