"""Paths into nested JSON, templates, --where and --label-name."""

import pytest

from modbias import InputError
from tests.data.folders import lay_out, read

ROWS = [
    {"dir": "x", "pic": "a.png", "Meta": {"Kind": 0, "notes": [{"text": "One."}, {"text": "Two."}]}, "use": "train"},
    {"dir": "y", "pic": "b.png", "Meta": {"Kind": 1.0, "notes": [{"text": "{dir}"}]}, "use": "Test"},
    {"dir": "z", "pic": None, "Meta": {"Kind": 1}, "use": "test"},
]
COLUMNS = {"media": "{dir}/{pic}", "label": "Meta.Kind"}


@pytest.fixture
def data(tmp_path):
    return lay_out(tmp_path, {"items.json": ROWS})


def test_paths_and_templates(data):
    columns = COLUMNS | {"caption": "meta.notes.0.text", "question": "{meta.notes.text} {pic} Which?"}
    items, skipped = read(data, "media label caption question", column=columns)
    assert items == [
        (data / "x/a.png", "0", "One.", "One. Two. a.png Which?"),
        (data / "y/b.png", "1.0", "{dir}", "{dir} b.png Which?"),
    ]
    assert skipped == {"3": "record 3 has no media"}


def test_json_in_a_cell_and_a_column_whose_name_has_a_dot(tmp_path):
    lay_out(tmp_path, {"a.csv": 'data.image,meta\na.png,"{""kind"": ""cat""}"\n'})
    columns = {"media": "data.image", "label": "meta.kind"}
    assert read(tmp_path, "media label", column=columns)[0] == [(tmp_path / "a.png", "cat")]


def test_codes_get_their_words(data):
    assert read(data, "label", column=COLUMNS, label_name={"0": "cat", "1": "dog"})[0] == [("cat",), ("dog",)]


def test_rows_that_where_passes_over_are_no_faults_and_the_rest_keep_their_numbers(data):
    assert read(data, "id", column=COLUMNS, where={"use": "test", "meta.kind": "1.0"}) == ([("2",)], {})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": {"use": "dev"}}, "'use' holds 'train', 'test'"),
        ({"where": {"usage": "test"}}, "no column 'usage'"),
        ({"column": COLUMNS | {"question": "{hnit} Which?"}}, "no column 'hnit'.*'meta.kind'"),
    ],
)
def test_a_name_or_value_that_no_row_has_is_refused(data, options, message):
    with pytest.raises(InputError, match=message):
        read(data, "id", **{"column": COLUMNS} | options)
