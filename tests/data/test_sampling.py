"""Checking the media, and getting it again."""

import pickle

import pytest
from PIL import Image

from modbias.data.config import DataConfig
from modbias.data.dataset import read_dataset
from modbias.data.media import spool
from modbias.data.media.frames import MediaLoader
from modbias.data.sampling import readable_samples, reload_media


@pytest.fixture
def decoded(monkeypatch):
    files, load = [], MediaLoader.load
    monkeypatch.setattr(MediaLoader, "load", lambda loader, file: files.append(file) or load(loader, file))
    return files


@pytest.fixture
def check(tmp_path):
    for number in range(8):
        (folder := tmp_path / "clips" / f"label{number % 2}").mkdir(parents=True, exist_ok=True)
        first, *others = (Image.new("RGB", (32, 32), (30 * number, shade, 0)) for shade in (0, 100, 200))
        first.save(folder / f"{number}.gif", save_all=True, append_images=others, duration=100)

    def check(**options):
        config = DataConfig(**options)
        dataset = read_dataset(tmp_path / "clips", config)
        return readable_samples(dataset, config, tmp_path / "media.sqlite", lambda steps, *_: steps)

    return check


def reloaded(samples):
    return [reload_media(sample, DataConfig().media_loader).digest() for sample in samples]


@pytest.mark.parametrize("limit", [None, 3])
def test_each_clip_that_is_drawn_is_decoded_once(check, decoded, limit):
    samples, _ = check(limit=limit)
    assert reloaded(samples) == [sample.digest for sample in samples]
    assert sorted(decoded) == sorted(sample.item.media for sample in samples)
    assert len(samples) == (limit or 8)


def test_what_a_full_spool_or_another_process_lacks_is_decoded_again(check, decoded, monkeypatch):
    monkeypatch.setattr(spool, "MOST_BYTES", 60_000)  # three grids
    samples, _ = check()
    assert reloaded(samples) == [sample.digest for sample in samples]
    assert len(decoded) == 8 + 5
    assert reloaded(pickle.loads(pickle.dumps(samples))) == [sample.digest for sample in samples]


def test_an_unreadable_clip_is_replaced_by_another_of_its_label(check):
    (broken, *_), _ = check(limit=4)
    broken.item.media.write_bytes(b"nothing")
    samples, skipped = check(limit=4)
    assert ([each.item for each in skipped], [x.label for x in samples].count(broken.label)) == ([broken.id], 2)
