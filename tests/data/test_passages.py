"""Captions and questions with line breaks, and long ones."""

import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modbias import InputError
from modbias.data.config import DataConfig
from modbias.data.dataset import read_dataset
from modbias.utils.config import MAX_PASSAGE, Config, UserPassage, one_line, option, tidy_lines
from tests.colours import write_manifest
from tests.data.folders import lay_out

LISTING = "Oak desk\n\n- Size:\n  - 120  cm\nsku\t\tprice"
texts = st.text("ae\u0301 \t\n\r\u00a0\u2028\x1f", max_size=12)


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    return path


@pytest.fixture(params=[(write_csv, "a.csv"), (write_manifest, "a.jsonl")], ids=["csv", "jsonl"])
def item(request, tmp_path):
    def item(**fields):
        write, name = request.param
        rows = [{"media": "a.png", "label": "desk"} | fields]
        return read_dataset(write(tmp_path / name, rows), DataConfig()).items[0]

    return item


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", " \t\r\n", "\u00a0\n", "\u2028"])
def test_line_breaks_are_kept_however_they_were_saved(item, ending):
    text = f"\n {LISTING}\n\n".replace("\n\n", "\n\n\n").replace("\n", ending)
    read = item(caption=text, question=text, conflict_caption=text, conflict_label=f"oak{ending}chair")
    assert (read.caption, read.question, read.conflict_caption, read.conflict_label) == (*[LISTING] * 3, "oak chair")


def test_a_listing_may_name_a_file(item):
    assert item(caption="Desk\nSee the drawer, drawer.jpg").caption.endswith("drawer.jpg")


@given(texts)
def test_tidying_keeps_the_words_and_is_done_in_one_pass(text):
    tidy = tidy_lines(text)
    assert one_line(tidy) == one_line(text)
    assert tidy_lines(tidy) == tidy
    assert ("\n" in tidy) == (len(text.strip().splitlines()) > 1)
    assert "\n" in tidy or tidy == one_line(text)


def test_a_caption_may_be_as_long_as_a_context(item):
    longest = ("猫, 犬.\n" * MAX_PASSAGE)[:MAX_PASSAGE]
    assert item(caption=longest).caption == longest
    with pytest.raises(InputError, match=r"line \d: 'caption' .* at most 1000000 characters"):
        item(caption=longest + "x")


def test_a_text_file_beside_unlabelled_media_is_one_caption(tmp_path):
    lay_out(tmp_path, {"a.png": "", "a.txt": LISTING, "b.png": "", "b.txt": "0 0.5 0.5\n1 0.2 0.2"})
    items = read_dataset(tmp_path, DataConfig(), labels_optional=True).items
    assert [item.caption for item in items] == [LISTING, None]


def test_an_option_takes_a_passage():
    class Options(Config):
        system: UserPassage = option("A system message.", default="None.")

    assert Options.parse(system=LISTING.replace("\n", " \r\n")).system == LISTING
    for wrong in (" \n", 3, "x" * (3 * MAX_PASSAGE)):
        with pytest.raises(InputError, match="--system cannot be"):
            Options.parse(system=wrong)
