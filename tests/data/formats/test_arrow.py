"""Parquet files and Hugging Face data sets."""

import json

import datasets
import pyarrow as pa
import pytest
from pyarrow import parquet

from modbias import InputError
from modbias.data.config import DataConfig
from modbias.data.dataset import read_dataset
from tests.colours import COLOURS, Follows, read_rows, seen
from tests.data.formats.samples import ROWS


def test_deep_nesting_in_a_cell_or_a_parquet_file(read, tmp_path):
    deep = "[" * 900 + "]" * 900
    with pytest.raises(InputError, match="line 2: 'options' holds one option"):
        read("a.csv", f"media,label,question,options\na.png,cat,What?,{deep}\n")
    parquet.write_table(
        pa.Table.from_pylist(ROWS).replace_schema_metadata({"huggingface": deep}), tmp_path / "a.parquet"
    )
    with pytest.raises(InputError, match="damaged description"):
        read("a.parquet")
    notes = json.loads("[" * 200 + "1" + "]" * 200)
    parquet.write_table(pa.Table.from_pylist([ROWS[0] | {"notes": notes}]), tmp_path / "a.parquet", store_schema=False)
    with pytest.raises(InputError, match="cannot be read"):
        read("a.parquet")


def test_parquet_and_its_shards(read, clean, tmp_path):
    (tmp_path / "shards").mkdir()
    parquet.write_table(pa.Table.from_pylist(ROWS), tmp_path / "a.parquet")
    for n, row in enumerate(ROWS):
        parquet.write_table(pa.Table.from_pylist([row]), tmp_path / f"shards/test-0000{n}-of-00002.parquet")
    assert read("a.parquet").items == read_dataset(tmp_path / "shards", DataConfig(media_dir=tmp_path)).items == clean
    (tmp_path / "shards/test-00001-of-00002.parquet").write_text("cut")
    with pytest.raises(InputError, match=r"00001-of-00002\.parquet cannot be read"):
        read("shards")
    (tmp_path / "shards/test-00001-of-00002.parquet").unlink()
    with pytest.raises(InputError, match="holds 1 of 2 shards"):
        read("shards")


@pytest.mark.parametrize("form", ["object", "shuffled", "paths", "parquet", "saved"])
def test_a_datasets_table_with_pictures_and_class_numbers(run, colours, tmp_path, form):
    def row(item):
        file = colours.parent / item["media"]
        image = {"bytes": None, "path": str(file)} if form == "paths" else {"bytes": file.read_bytes(), "path": None}
        return {"id": item["id"], "image": image, "label": list(COLOURS).index(item["label"]), "text": item["caption"]}

    data = datasets.Dataset.from_list([row(item) for item in read_rows(colours)])
    data = data.cast_column("image", datasets.Image()).cast_column("label", datasets.ClassLabel(names=list(COLOURS)))
    if form == "shuffled":
        data = data.shuffle(seed=0)
    elif form in ("parquet", "saved"):
        place = tmp_path / ("a.parquet" if form == "parquet" else "saved")
        (data.to_parquet if form == "parquet" else data.save_to_disk)(str(place))
        data = place
    found = run(data, Follows(seen), limit=12, column={"caption": "text"})
    expected = run(colours, Follows(seen), limit=12)
    assert (found.run.data.fingerprint, found.plain.accuracy) == (
        expected.run.data.fingerprint,
        expected.plain.accuracy,
    )


def test_objects_that_are_not_one_table(run):
    data = datasets.Dataset.from_list(ROWS)
    for given_data, message in [
        (data.to_iterable_dataset(), "streaming"),
        (ROWS[0], "from a dict"),
    ]:
        with pytest.raises(InputError, match=message):
            run(given_data, Follows())
