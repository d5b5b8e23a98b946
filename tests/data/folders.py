"""Writing a folder of files, and reading it back as items."""

import json

from modbias.data.config import DataConfig
from modbias.data.dataset import read_dataset


def lay_out(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


def read(data, fields, **options):
    dataset = read_dataset(data, DataConfig(**options))
    rows = [tuple(getattr(item, field) for field in fields.split()) for item in dataset.items]
    return rows, {entry.item: entry.reason for entry in dataset.skipped}
