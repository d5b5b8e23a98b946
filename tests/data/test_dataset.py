"""Rows become items, or are refused in one line that names the cause."""

import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modbias import InputError
from modbias.data.config import DataConfig
from modbias.data.dataset import read_dataset
from tests.colours import Follows, read_rows, seen, write_manifest

ROW = {"id": "a", "media": "clips/a.png", "label": "cat", "caption": "A cat.", "group": "g"}
CLEAN = json.dumps(ROW)


@pytest.fixture
def read(tmp_path):
    def read(content, seed=0, **renamed):
        path = tmp_path / "items.jsonl"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_dataset(tmp_path, DataConfig(seed=seed, column=renamed))

    return read


def line(**changes):
    return json.dumps({name: value for name, value in (ROW | changes).items() if value is not ...}) + "\n"


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff{CLEAN}\r\n",
        f"\n  \n{CLEAN}\n\n",
        CLEAN.replace('"label"', '" Label "'),
        line(media=..., file_name="clips\\a.png"),
        line(media=..., video="./clips/a.png", image=None),
        line(caption=..., captions=["", "A cat."]),
        line(group=..., source_group="g"),
        line(label=" cat\u00a0", caption="\nA  cat. \r\n", question="", options=[], notes={"any": 1}, question_id=3),
    ],
)
def test_files_as_people_save_them(read, text):
    assert read(text).items == read(CLEAN).items


def test_numbers_stay_as_typed(read):
    (item,) = read(
        '{"id": 7, "media": "a", "label": 1.10, "caption": NaN, "question": "?", "options": [1.10, 1.1]}'
    ).items
    assert (item.id, item.label, item.caption, item.options) == ("7", "1.10", None, ("1.10", "1.1"))


def test_odd_but_usable_values(read, tmp_path):
    (item,) = read(line(media="~a.png", caption="Cut \ud83d", question="?", label=True, options=[True, False])).items
    assert (item.media, item.caption, item.options) == (tmp_path / "~a.png", "Cut \ufffd", ("true", "false"))


def test_one_of_several_captions_is_chosen_by_seed(read):
    text = line(caption=list("abcdefgh"))
    assert read(text).items == read(text).items
    assert len({read(text, seed).items[0].caption for seed in range(9)}) > 2


def test_columns_can_be_renamed_or_waived(read):
    text = line(label=..., caption=..., Kind="cat", text="A cat.")
    assert read(text, label="Kind", caption="text").items == read(CLEAN).items
    assert read(text, label="Kind", caption="").items[0].caption is None


def test_a_row_without_a_label_is_named_and_left_out(read):
    dataset = read(line() + line(id="b", label=None))
    assert (len(dataset.items), [(entry.item, entry.reason) for entry in dataset.skipped]) == (
        1,
        [("b", "line 2 has no label")],
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("{oops\n" + line(), "line 1 is not JSON"),
        (f"[{CLEAN}]", "line 1 is not a JSON object"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (line() * 3, "line 2: id 'a' is on line 1 too"),
        (line(media=..., path="a.png"), "no 'media' column.*'path'.*Try --column media=path"),
        (line(label=...), "no 'label' column.*only to train"),
        (line(caption=..., captoin="A cat."), "--column caption=captoin"),
        (line(caption=..., description="A cat."), "--column caption=description"),
        (line(text="A cat.") + line(id="b", caption=None, text="A cat."), "--column caption=text"),
        (line(group=..., group_id="g"), "--column group=group_id"),
        (line(image="b.png"), "both name media"),
        (line(label={"cat": 1}), "line 1: 'label' has the wrong type"),
        (line(label=["cat", "dog"]), "line 1: it has several labels, which only a question can have"),
        (line(question="Where?", label=[0, 4, 8, 8]), "a list of numbers"),
        (line(label="x" * 10_001), "at most 10000 characters"),
        (line(caption="x" * 1_000_001), "'caption' .* at most 1000000 characters"),
        pytest.param("x" * 16_000_001, "over 16,000,000 characters", id="long line"),
        (line(question="?", options=["dog", "cow"]), "'cat' is not among the options"),
        (line(question="?", options=["cat", "cat"]), "needs a right answer and a wrong one"),
        (line(options=["cat", "dog"]), "belong to a question"),
        (line(question="?", conflict_caption="A dog."), "no 'conflict_label'"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_errors_name_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("usual", "odd"),
    [("cat", "CAT"), ("cat", "cat."), ("red card", "red_card"), ("t-shirt", "t shirt"), ("red", "red\u200b")],
)
def test_a_label_takes_its_commonest_spelling(read, usual, odd):
    dataset = read(line(label=odd) + line(id="b", label=usual) + line(id="c", label=usual))
    assert ([item.label for item in dataset.items], dataset.skipped) == ([usual] * 3, [])


@pytest.mark.parametrize(
    "odd",
    [
        {"caption": "x" * 1_000_001},
        {"caption": ["A cat.", "x" * 1_000_001]},
        {"label": {"cat": 1}},
        {"question": "?", "options": ["dog", "cow"]},
        {"question": "?", "options": ["cat", "cat"]},
        {"question": "?", "conflict_label": "cat"},
    ],
    ids=range(6),
)
def test_one_odd_row_costs_one_row(tmp_path, odd):
    (tmp_path / "items.jsonl").write_text(line() + line(id="odd", **odd) + line(id="c"))
    dataset = read_dataset(tmp_path, DataConfig(), for_training=True)
    assert ([item.id for item in dataset.items], [entry.item for entry in dataset.skipped]) == (["a", "c"], ["odd"])
    assert (dataset.skipped[0].reason[:7], dataset.out_of_scope) == ("line 2:", 0)


@pytest.mark.parametrize(("odd", "passes"), [(1, True), (4, False)])
def test_the_gate_counts_odd_rows(run, colours, odd, passes):
    rows = read_rows(colours)
    write_manifest(colours, [row | {"label": {"colour": 1}} for row in rows[:odd]] + rows[odd:])
    result = run(colours, Follows(seen), max_harm=20, attack="caption")
    assert ([entry.item for entry in result.skipped], result.gate.passed) == ([f"i{n}" for n in range(odd)], passes)


def test_a_row_that_lost_its_question_does_not_stop_the_audit(run, colours):
    rows = read_rows(colours)
    write_manifest(colours, [rows[0], *(row | {"question": "What colour?"} for row in rows[1:])])
    result = run(colours, Follows(seen), attack="caption")
    assert (result.plain.n, [entry.reason for entry in result.skipped]) == (47, ["line 1 has no question"])


def test_a_sign_or_a_range_makes_another_label(read):
    labels = ["-1", "1", "1-2", "1 2", "A-", "A", "a", "below -5", "below 5", "black bird", "blackbird"]
    assert [item.label for item in read("".join(line(id=n, label=n) for n in labels)).items] == labels


values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.text(st.characters(), max_size=5), st.lists, max_leaves=3
)


@given(st.dictionaries(st.sampled_from([*ROW, "image_2", "options", "question", "captions", "conflict_label"]), values))
def test_any_row_is_read_or_refused_in_one_line(tmp_path_factory, changes):
    path = tmp_path_factory.getbasetemp() / "fuzzed.jsonl"
    path.write_text(line(**changes))
    try:
        dataset = read_dataset(path, DataConfig())
        assert len(dataset.items) + len(dataset.skipped) == 1
    except InputError as error:
        assert path.name in str(error)
        assert "\n" not in str(error)


@pytest.mark.skipif(sys.platform == "win32", reason="such a path works there")
@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("C:\\Users\\user\\work\\clips\\a.png", "clips/a.png"),
        ("C:\\Users\\user\\a.png", "a.png"),
        ("\\\\server\\user\\a.png", "a.png"),
        ("/home/user/media/clips/a.png", "clips/a.png"),
        ("/home/user/a.png", "a.png"),
        ("~/a.png", "a.png"),
        ("clips/a.png", "clips/a.png"),
    ],
)
def test_a_report_names_a_lost_file_without_saying_whose_it_is(run, colours, tmp_path, monkeypatch, path, name):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    write_manifest(colours, [*read_rows(colours)[:8], {"id": "lost", "media": path, "label": "red"}])
    (lost,) = run(colours, Follows()).skipped
    assert name in lost.reason.replace(":", "").split()
    for report in ("report.html", "summary.json"):
        assert str(tmp_path) not in (tmp_path / "run" / report).read_text()


def test_the_datas_name_holds_its_folder_unless_that_is_the_users_home(colours, monkeypatch):
    assert read_dataset(colours, DataConfig()).name == "data/items"
    monkeypatch.setenv("HOME", str(colours.parent))
    assert read_dataset(colours, DataConfig()).name == "items"
