"""Columns that no field reads, and that would change the audit if one did."""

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
