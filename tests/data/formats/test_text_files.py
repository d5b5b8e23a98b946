"""CSV, TSV and JSON, as people save them."""

import csv
import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modbias import InputError
from modbias.data import table
from modbias.data.config import DataConfig
from modbias.data.dataset import read_dataset
from modbias.utils.config import one_line, tidy_lines
from tests.data.formats.samples import CSV, ROWS


def separated_by(delimiter):
    return CSV.replace(", twice", "\0").replace(",", delimiter).replace("\0", ", twice")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", CSV),
        ("a.CSV", "\ufeff" + CSV.replace("\n", "\r\n")),
        ("a.csv", CSV.replace("\n", "\r")),
        ("a.csv", separated_by(";")),
        ("a.csv", "sep=;\n" + separated_by(";")),
        ("a.tsv", separated_by("\t")),
        ("a.csv", separated_by(", ")),
        ("a.csv", CSV.replace("id,media,label", "ID,File Name, Label ")),
        ("a.csv", "Clips, labelled in May,,\n,,,\n\n" + CSV.replace("\nNA", "\n\n,,,\nNA")),
        ("a.csv", CSV.replace("\n", ",,\n")),
        ("a.csv", CSV.replace("\nNA", "\n\ufeffid,media,label,caption\nNA")),
        ("a.csv", "".join(f"{n or ''},{line}" for n, line in enumerate(CSV.splitlines(keepends=True)))),
        ("a.csv", CSV.replace("clips/", ".\\clips\\")),
        ("a.json", json.dumps(ROWS, indent=2)),
        ("a.json", json.dumps({"version": 1, "data": ROWS})),
        ("a.json", "\n".join(map(json.dumps, ROWS))),
    ],
    ids=range(16),
)
def test_text_formats(read, clean, name, text):
    assert read(name, text).items == clean


cell = st.text("ab,;\t|\"' \n", max_size=6).map(lambda text: f"x{text}x")


@given(st.lists(st.tuples(cell, cell), min_size=1, max_size=4), st.sampled_from(",;\t|"), st.booleans())
def test_whatever_a_csv_writer_writes_is_read_back(tmp_path_factory, rows, delimiter, quote_all):
    path = tmp_path_factory.mktemp("written") / "a.csv"
    with path.open("w", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter, quoting=csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL)
        writer.writerows([("media", "label", "caption"), *(("a.png", *row) for row in rows)])
    found = [(item.label, item.caption) for item in read_dataset(path, DataConfig()).items]
    assert found == [(one_line(label), tidy_lines(caption)) for label, caption in rows]


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        ("options", 'NA,"[""007"", ""NA"", ""None""]"'),
        ("options", "NA,\"['007', 'NA', 'None']\""),
        ("options", "NA,['007' 'NA' 'None']"),
        ("options", "B,007 | NA | None"),
        ("options", '(b),"{""A"": ""007"", ""B"": ""NA"", ""C"": ""None""}"'),
        ("A,B,C,D", "B,007,NA,None,"),
        ("Option 1,Option 2,Option 3", "NA,007,NA,None"),
        ("option_a,option_b,option_c,option_d", "C,007,,NA,None"),
    ],
)
def test_options_in_a_spreadsheet(read, columns, cells):
    (item,) = read("a.csv", f"media,question,label,{columns}\na.png,Which?,{cells}\n").items
    assert (item.options, item.label) == (("007", "NA", "None"), "NA")


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("a.csv", CSV + "8,c.png,cat,One, two\n", "line 4: it has more cells"),
        ("a.csv", CSV.replace("\n007", "\n8,c.png,cat,One, two\n007"), "line 2: it has more cells"),
        ("a.csv", CSV.replace("caption", "caption,notes") + "8,c.png,cat,It is big, and red\n", "line 4: it seems"),
        ("a.csv", "Title\n" + CSV + "007,c.png,cat,Again\n", "line 5: id '007' is on line 3 too"),
        ("a.jsonl", "\n".join([*map(json.dumps, ROWS), '{"id": "cut of']), "line 3: it is not JSON"),
        ("a.json", json.dumps([ROWS[0], None, ROWS[1]]), "record 2: it is not a JSON object"),
    ],
    ids=range(6),
)
def test_a_row_that_cannot_be_parsed_costs_only_itself(read, clean, name, text, reason):
    dataset = read(name, text)
    assert (dataset.items, [entry.reason[: len(reason)] for entry in dataset.skipped]) == (clean, [reason])


def test_a_leading_space_is_no_fault(read):
    dataset = read("a.csv", "media,question,answer,a0,a1\na.png,Which?,B,dark red, pale green\nb.png,Which?,A,x,y\n")
    assert ([item.label for item in dataset.items], dataset.skipped) == (["pale green", "x"], [])


def test_records_keyed_by_their_ids(read, clean):
    keyed = {row["id"]: {name: cell for name, cell in row.items() if name != "id"} for row in ROWS}
    assert read("a.json", json.dumps(keyed)).items == clean


def test_a_list_of_captions_in_a_cell(read):
    assert read("a.csv", 'media,label,captions\na.png,cat,"[\'One.\', ""It\'s two.""]"').items[0].caption in (
        "One.",
        "It's two.",
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", CSV + '8,c.png,cat,"Open\n9,d.png,cat,Next\n', "line 4 has a quote"),
        ("a.csv", "media,label,Label\na,b,c\n", "two columns named 'label'"),
        ("a.csv", "path;kind\na;b\n", "no 'media' column; its columns are 'kind', 'path'"),
        ("a.csv", "media,label\na,café\n".encode("cp1252"), "CSV UTF-8"),
        ("a.csv", 'media,label,caption\na.png,cat,"Cut\nb.png,dog,A 24"\n', "line 2 has a quote that swallows"),
        ("a.csv", "media,label,caption,notes\na.png,cat,It is big, and red\n", "line 2: it seems to have a text cut"),
        ("a.csv", "", "is empty"),
        ("a.csv", "media,question,options,label\na,?,x1|x2,1\n", "line 2: the label '1' could name"),
        ("a.json", '{"media": {"0": "a"}, "label": {"0": "b"}}', "orient='records'"),
        ("a.json", '[\n{"media": "a",}]', "line 2 is not JSON"),
        ("a.parquet", "PAR1", "cannot be read"),
        ("a.ods", "PK", "Save it as .csv"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_errors_name_file_row_and_cause(read, name, text, message):
    with pytest.raises(InputError, match=message):
        read(name, text)


@pytest.mark.skipif(sys.platform == "win32", reason="such a path works there")
def test_paths_that_lead_elsewhere_are_named(read):
    dataset = read("a.csv", "media,label\nC:\\clips\\a.png,cat\nhttps://example.org/a.png,dog\n")
    assert ["Windows" in entry.reason for entry in dataset.skipped] == [True, False]
    assert "line 3: its media is a web address" in dataset.skipped[1].reason


@pytest.mark.parametrize("depth", [101, 400, 900, 20_000])
@pytest.mark.parametrize("field", ["notes", "media", "caption", "options"])
@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
def test_deep_nesting_is_refused_in_one_line(read, name, field, depth):
    row = json.dumps({"media": "a.png", "label": "cat", "question": "What?", field: "DEEP"})
    row = row.replace('"DEEP"', "[" * depth + '"x"' + "]" * depth)
    with pytest.raises(InputError, match="nested too deeply"):
        read(name, f"[{row}]" if name == "a.json" else row)


def test_oversized_tables_are_refused(read, tmp_path, monkeypatch):
    with (tmp_path / "a.json").open("wb") as file:
        file.truncate(2**30 + 1)
    with pytest.raises(InputError, match="over 1 GiB"):
        read("a.json")
    monkeypatch.setattr(table, "MAX_ROWS", 1)
    with pytest.raises(InputError, match="over 1 rows"):
        read("a.csv", CSV)
