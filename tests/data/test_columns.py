"""Columns that no field reads, and that would change the audit if one did."""

import re

import pytest

from modbias import InputError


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
            "split": ("train", "test")[n],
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
