"""Fixtures for the formats' tests."""

import pytest

from modbias.data.config import DataConfig
from modbias.data.dataset import read_dataset
from tests.colours import write_manifest
from tests.data.formats.samples import ROWS


@pytest.fixture
def read(tmp_path):
    def read(name, text=None, **renamed):
        if text is not None:
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_dataset(tmp_path / name, DataConfig(column=renamed))

    return read


@pytest.fixture
def clean(tmp_path):
    items = read_dataset(write_manifest(tmp_path / "clean.jsonl", ROWS), DataConfig()).items
    assert [(item.id, item.label, item.caption) for item in items] == [
        (r["id"], r["label"], r["caption"]) for r in ROWS
    ]
    return items
