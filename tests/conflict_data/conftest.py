"""A conflict data set of coloured pictures."""

import pytest

import modbias


@pytest.fixture
def make(tmp_path, colours, encoder):
    """Makes a conflict data set of the colours, unless told otherwise."""

    def make(data=colours, **options):
        return modbias.conflicts(data, **{"out": tmp_path / "pairs", "encoder": encoder, "progress": False} | options)

    return make
