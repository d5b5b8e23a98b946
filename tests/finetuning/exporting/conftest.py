"""A trained tiny model that the tests of export share."""

import pytest

import modbias
from tests.colours import write_colour_data

RECIPE = {"steps": 4, "learning_rate": 0.01, "mix": "conflict", "validation": 0, "progress": False}


@pytest.fixture(scope="session")
def seen_data(tmp_path_factory):
    return write_colour_data(tmp_path_factory.mktemp("seen") / "data", 8, size=(160, 120))


@pytest.fixture(scope="session")
def trained(tmp_path_factory, tiny, seen_data):
    """Trains a tiny model once for each set of options. SmolVLM's own processor would cut pictures into tiles."""
    root = tmp_path_factory.mktemp("trained")

    def trained(family="smolvlm", **options):
        out = root / "-".join(map(str, [family, *options.values()]))
        return out if out.exists() else modbias.train(seen_data, out=out, model=tiny(family), **RECIPE | options).folder

    return trained


@pytest.fixture
def export(tmp_path):
    def export(model, **options):
        return modbias.export(model, **{"out": tmp_path / "shipped", "progress": False} | options)

    return export
