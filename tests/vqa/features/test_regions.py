import numpy as np

from modbias.vqa.features.regions import FEATURES, gather, open_cache
from modbias.vqa.features.sources import GRID

VALUES = np.random.default_rng(0).random((3, 4, 5), np.float32)


def test_a_row_that_a_kill_cut_short_is_written_over():
    with open_cache("killed") as cache:
        cache.add("a", VALUES[0], GRID[:4])
        with (cache.folder / FEATURES).open("ab") as file:
            file.write(b"half a row")
        cache.add("b", VALUES[1, :2], GRID[:2])
        features, _, region_mask = gather(list(cache.regions("ab").values()))
    np.testing.assert_array_equal(features[region_mask], np.vstack([VALUES[0], VALUES[1, :2]]))
    assert not features[~region_mask].any()
