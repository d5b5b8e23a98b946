"""Fixtures for the readers' tests."""

import pytest

from modbias.data.config import DataConfig
from modbias.data.dataset import read_dataset
from tests.colours import write_manifest


@pytest.fixture
def read(tmp_path):
    """Reads a manifest of the given rows, each with a default media file and label."""

    def read(*rows, **renamed):
        listed = [{"media": "a.mp4", "label": "cat"} | row for row in rows]
        return read_dataset(write_manifest(tmp_path / "items.jsonl", listed), DataConfig(column=renamed))

    return read
