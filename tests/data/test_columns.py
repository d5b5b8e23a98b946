"""Columns that no field reads, and that would change the audit if one did."""

import re

import pytest

from modbias import InputError
from modbias.data.config import DataConfig
from modbias.data.dataset import read_dataset
from tests.data.folders import lay_out
from tests.data.folders import read as read_folder


@pytest.mark.parametrize(("column", "renamed"), [("text", {}), ("prompt", {}), ("text", {"caption": "text"})])
def test_questions_in_another_column_are_offered_as_questions(read, column, renamed):
    rows = [{column: "Is there a cat?", "label": "yes"}, {column: "Is there a dog?\nAnswer yes or no.", "label": "no"}]
    with pytest.raises(InputError, match=f"--column question={column}"):
        read(*rows, **renamed)
    item, _ = read(*rows, question=column).items
    assert (item.question, item.caption) == ("Is there a cat?", None)
    assert read(*rows, question="", caption=column).items[0].caption == "Is there a cat?"


def test_an_odd_question_mark_makes_no_column_of_questions(read):
    assert len(read({"caption": "Who, me?", "notes": "Blurred?"}, {"caption": "Why not?"}).items) == 2


def test_unused_columns_of_words_are_named_likeliest_first(read):
    def row(n, product):
        return {
            "sku": f"AB-{n}9",
            "price": f"{n}.50 EUR per 100",
            "page": f"https://example.org/a nice {product}",
            "original": f"my old photos/{product} at home.jpg",
            "taken": f"2020-01-0{n} 10:00",
            "licence": "All rights reserved",
            "batch": ("old", "new")[n],
            "review": f"I have had this {product} for a year, and it still works.",
            "seller_title": f"Blue {product}, 30 cm",
            "alt": product,
        }

    rows = row(0, "lamp"), row(1, "vase")
    assert read(*rows).unused_text == ["seller_title", "alt", "review"]
    for column in ("review", "seller_title", "alt"):
        for each in rows:
            del each[column]
    assert read(*rows).unused_text == []


def test_no_column_is_named_once_the_user_has_chosen(read):
    rows = {"blurb": "一只猫在床上睡觉"}, {"blurb": "两只狗在草地上跑"}
    assert (read(*rows).unused_text, read(*rows, caption="").unused_text) == (["blurb"], [])


def test_no_column_is_named_if_templates_would_replace_it_too(read):
    row = {"alt": "A cat on a mat", "question": "What is it?"}
    assert read(row).unused_text == []
    assert read(row | {"conflict_caption": "A dog on a mat", "conflict_label": "dog"}).unused_text == ["alt"]


def test_other_names_serve_only_where_the_table_lacks_the_usual_one(read):
    row = {"media": None, "label": None, "img": "b.png", "question": "Which?", "choices": ["x", "y"], "answer": "B"}
    (item,) = read(row).items
    assert (item.media.name, item.options, item.label) == ("b.png", ("x", "y"), "y")
    dataset = read({"answer": "dog", "image_path": "b.png"}, {"label": None, "answer": "dog"})
    assert ([(item.media.name, item.label) for item in dataset.items], len(dataset.skipped)) == ([("a.mp4", "cat")], 1)


def test_of_two_ids_the_one_that_names_files_is_the_media(read, tmp_path):
    (tmp_path / "xyz.mp4").touch()
    assert read({"media": None, "video_id": "001", "videoID": "xyz"}).items[0].media == tmp_path / "xyz.mp4"


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"uri": "a.png", "prompt": "Which?", "opts": "x", "gt": "cat"}, ("a.png", "Which?", None, "cat")),
        (
            {"pic": "a.png", "qa": {"question": "Which", "options": ["x", "y"], "solution": "B"}, "category": "z"},
            ("a.png", "Which", ("x", "y"), "y"),
        ),
        ({"uid": 7, "Kind Of": 1, "class": "cat"}, ("0007.png", None, None, "cat")),
        (
            {"data": {"image": "a.png"}, "annotations": [{"result": [{"value": {"choices": ["cat"]}}]}]},
            ("a.png", None, None, "cat"),
        ),
    ],
)
def test_the_mapping_that_is_proposed_works(read, tmp_path, row, expected):
    (tmp_path / "0007.png").touch()
    row |= {"media": None, "label": None}
    with pytest.raises(InputError, match="no 'media' column") as refusal:
        read(row)
    (item,) = read(row, **dict(re.findall(r"--column (\w+)=(\S*\w)", str(refusal.value)))).items
    assert (item.media.name, item.question, item.options, item.label) == expected


def test_a_misspelt_column_is_answered_with_the_nearest(read):
    with pytest.raises(InputError, match=r"no column 'meta\.titel'.*Try --column caption=meta\.title"):
        read({"meta": {"title": "A cat."}}, caption="meta.titel")


@pytest.mark.parametrize(
    ("options", "label", "cells"),
    [
        ("answers", "correct", (0, 1, 2)),
        ("answers", "answer_idx", (0, 1, 2)),
        ("answers", "gt", ("red", "green", "blue")),
        ("answers", "correct_answer", "ABC"),
        ("possible_answers", "answer", "ABC"),
        ("answer_choices", "answer", (1, 2, 3)),
    ],
)
def test_options_under_another_name_are_offered_as_options(tmp_path, options, label, cells):
    colours = ["red", "green", "blue"]
    rows = [{"image": "a.png", "question": "Which colour?", options: colours, label: cell} for cell in cells]
    lay_out(tmp_path, {"items.json": rows})
    with pytest.raises(InputError, match=f"--column options={options} --column label={label} "):
        read_folder(tmp_path, "label")
    found, _ = read_folder(tmp_path, "label", column={"options": options, "label": label})
    assert found == [(colour,) for colour in colours]


@pytest.mark.parametrize("label", ["answer", "multiple_choice_answer"])
def test_accepted_answers_beside_the_label_are_no_options(tmp_path, label):
    rows = [{"image": "a.png", "question": "How many?", "answers": [n, n, "many"], label: n} for n in "12"]
    assert read_folder(lay_out(tmp_path, {"items.json": rows}), "label options")[0] == [("1", None), ("2", None)]


@pytest.mark.parametrize("column", ["choice", "correct", "answerKey", "solution"])
def test_labels_under_another_name_do_not_pass_for_no_labels(tmp_path, column):
    lay_out(tmp_path, {"items.csv": f"image,{column}\na.png,cat\n"})
    with pytest.raises(InputError, match=f"--column label={column.lower()} "):
        read_dataset(tmp_path, DataConfig(), labels_optional=True)


@pytest.mark.parametrize(
    "cells",
    [
        {"options": "A. red\nB. green", "answer": "B"},
        {"option_a": "red", "option_b": "green", "answer": "Option B"},
        {"opa": "red", "opb": "green", "answer": "B"},
        {"question": "Which?\n[A] red\n[B] green", "answer": "B"},
        {"question": "Which?\nA - red\nB - green", "answer": "B"},
    ],
)
def test_options_as_people_type_them(tmp_path, cells):
    lay_out(tmp_path, {"items.json": [{"image": "a.png", "question": "Which?"} | cells]})
    ((question, options, label),), _ = read_folder(tmp_path, "question options label")
    assert (question, list(options), label) == ("Which?", ["red", "green"], "green")


def test_options_with_commas_between_them_get_the_separator_named(read):
    with pytest.raises(InputError, match=r"holds one option; put \| or a line break"):
        read({"question": "Which?", "options": "cat, dog"})


@pytest.mark.parametrize("cells", [{"image_id": "a.mp4"}, {"videos": ["a.mp4"]}])
def test_media_under_the_names_of_kaggle_and_llama_factory(tmp_path, cells):
    lay_out(tmp_path, {"items.json": [cells | {"label": "cat"}], "a.mp4": ""})
    assert read_folder(tmp_path, "media")[0] == [(tmp_path / "a.mp4",)]


def test_the_letters_of_options_are_not_proposed_as_the_label(tmp_path):
    choices = {"text": ["red", "green"], "label": ["A", "B"]}
    lay_out(tmp_path, {"items.json": [{"image": "a.png", "question": "Which?", "choices": choices, "answerKey": "B"}]})
    with pytest.raises(InputError, match="--column label=answerkey"):
        read_folder(tmp_path, "label")
    assert read_folder(tmp_path, "label", column={"label": "answerkey", "options": "choices.text"})[0] == [("green",)]


def test_numbered_answers_are_options_if_the_label_picks_one(read):
    row = {"label": None, "question": "Which?", "answer_1": "oak", "answer_2": "elm", "answer_3": "ash"}
    dataset = read(*(row | {"correct_answer": label} for label in (1, 2, 3, 2, "?")))
    assert [(item.label, len(item.options)) for item in dataset.items] == [(x, 3) for x in ("oak", "elm", "ash", "elm")]
    with pytest.raises(InputError, match="--column label_from_1=correct_answer"):
        read(row | {"correct_answer": 2})
    assert read(row | {"correct_answer": "elm"}).items[0].options == ("oak", "elm", "ash")
    (item,) = read({"question": "How many?", "label": "2", "answer_1": "2", "answer_2": "3"}).items
    assert (item.label, item.options) == ("2", None)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [("red | dark red", ("red", ("dark red",))), ("P(A|B)", ("P(A|B)", None)), ("|x|", ("|x|", None))],
)
def test_bars_between_accepted_answers(read, cell, expected):
    (item,) = read({"label": None, "question": "What?", "answers": cell}).items
    assert (item.label, item.other_labels) == expected
