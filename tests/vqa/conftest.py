import pytest

from modbias import vqa


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """120 training, 24 validation and 60 test questions, with pictures and boxes."""
    return vqa.generate(out=tmp_path_factory.mktemp("data") / "shapes", questions=120).folder


@pytest.fixture
def train(tmp_path):
    def train(data, out="run", **options):
        return vqa.train(data, out=tmp_path / out, **{"epochs": 2, "width": 16, "progress": False} | options)

    return train
