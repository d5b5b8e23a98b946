"""Chat records give an item for each question and its reply."""

import json

import pytest

from tests.data.folders import lay_out, read


def llava(*texts):
    return [{"from": ("human", "gpt")[n % 2], "value": text} for n, text in enumerate(texts)]


def openai(*parts):
    reply = {"role": "assistant", "content": [{"type": "text", "text": "red"}]}
    asked = {"role": "user", "content": [*parts, {"type": "text", "text": "What colour?"}]}
    return [{"role": "system", "content": "Be brief."}, asked, reply]


@pytest.mark.parametrize(
    "record",
    [
        {"image": "a.png", "conversations": llava("<image>\nWhat colour?", "red")},
        {"image": "a.png", "conversations": llava("What colour?\n<image>", "red", "Never answered?")},
        {"image": "a.png", "conversations": json.dumps(llava("<image>What colour?", "red"))},
        {"video": "a.png", "conversations": {"from": ["human", "gpt"], "value": ["<video> What colour?", "red"]}},
        {"images": ["a.png"], "messages": openai({"type": "image"})},
        {"messages": openai({"type": "image", "image": "a.png"})},
        {"messages": openai({"type": "image_url", "image_url": {"url": "a.png"}})},
    ],
)
def test_each_style_gives_the_same_item(tmp_path, record):
    items, _ = read(lay_out(tmp_path, {"a.json": [record]}), "id media question label")
    assert items == [("1", tmp_path / "a.png", "What colour?", "red")]


@pytest.mark.parametrize("column", [{}, {"label": "conversations"}])
def test_several_turns_shared_ids_and_inline_options(tmp_path, column):
    choice = "Which?\nA. oak\nB. elm\nAnswer with the option's letter from the given choices directly."
    records = [
        {"id": "p", "image": "a.png", "conversations": llava("<image>\nHow many?", "2", choice, "B")},
        {"id": "p", "image": "a.png", "conversations": llava("<image>\nIs it wet?", "no")},
        {"id": "q", "image": "a.png", "conversations": llava("<image>\nAnd?")},
        {"id": "r", "image": "a.png", "conversations": llava("<image><image> What changed?", "the sky")},
    ]
    items, skipped = read(lay_out(tmp_path, {"a.json": records}), "id question label", column=column)
    assert items == [("p", "How many?", "2"), ("p#2", "Which?", "elm"), ("p#3", "Is it wet?", "no")]
    assert [reason[:24] for reason in skipped.values()] == ["record 3 has no label", "record 4: the question r"]


def test_a_record_with_its_own_label_keeps_it(tmp_path):
    records = [{"image": "a.png", "label": "cat", "conversations": llava("What colour?", "red")}]
    assert read(lay_out(tmp_path, {"a.json": records}), "question label")[0] == [(None, "cat")]
