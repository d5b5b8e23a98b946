"""The texts that a teacher writes, and their checks."""

import re

import pytest

from modbias import RequestFailed
from tests.colours import Follows, edit_rows, seen
from tests.conflict_data.helpers import SPLITS, reads, rows_of


class Teacher(Follows):
    """Writes well, except where `faults` says otherwise for a picture's number and a kind of text."""

    fingerprint = "teacher"

    def __init__(self, faults=None):
        super().__init__(reads)
        self.faults, self.asked = faults or {}, []

    def say(self, media, prompt, contrast):
        number, colour = media.images[0].getpixel((15, 11))[0], seen(media, prompt)
        rival = re.search(r'would be "(\w+)"', prompt.text)
        kind = "false" if rival else "reasoning" if prompt.caption else "caption"
        self.asked.append((number, kind))
        if isinstance(fault := self.faults.get((number, kind)), BaseException):
            raise fault
        texts = {
            "caption": f"Card {number} is all {colour}.",
            "false": f'Caption: "A plain\n{rival and rival[1]} wall."',
            "reasoning": f"I see only {colour} there, so it does not match.",
        }
        return texts[kind] if fault is None else fault


def test_a_teachers_output_is_checked_and_marked(make, run, colours):
    edit_rows(colours, lambda row: row | {"caption": None if int(row["id"][1:]) < 8 else row["caption"]})
    faults = {
        (0, "caption"): "I'm sorry, that is beyond me.",
        (1, "caption"): "It goes on and on …",
        (8, "false"): "Picture 8 is red!",
        (9, "false"): "It is not green at all.",
        (10, "false"): "No.",
        (11, "false"): RequestFailed("lost"),
        (12, "reasoning"): "What a lovely picture this one is.",
        (13, "reasoning"): "The caption does not match because it does not show a wall.",
    }
    result = make(teacher=(teacher := Teacher(faults)))
    assert result.record.teaching.kept == {"caption": 6, "conflict_caption": 42, "reasoning": 40}
    assert [len(reasons) for reasons in result.record.teaching.dropped.values()] in ([2, 4, 2], [4, 2, 2], [2, 2, 4])
    assert (0, "false") not in teacher.asked and "model-labelled" in (result.folder / "README.md").read_text()
    for row in rows_of(result):
        texts = f"{row['caption']} {row['conflict_caption']}"
        assert row["model_labelled"] == ("Card" in texts or "wall" in texts)
        if row["conflict_difficulty"] == "teacher":
            assert row["conflict_caption"] == f"A plain {row['conflict_label']} wall."
        assert bool(row["reasoning"]) == (
            row["conflict_difficulty"] == "teacher" and row["source_item"] not in ("i12", "i13")
        )
    assert "teacher" in run(result, Follows(reads)).plain.difficulties


def test_a_false_caption_that_supports_nothing_is_dropped(make):
    teacher = Teacher({(number, "false"): "Some wall or other." for number in range(48)})
    assert make(teacher=teacher).record.teaching.dropped == {"conflict_caption": {"it does not support its answer": 48}}


def test_an_interrupted_teacher_is_not_asked_again(make, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        make(teacher=Teacher({(3, "false"): RequestFailed("lost"), (30, "reasoning"): KeyboardInterrupt()}))
    resumed = make(teacher=(teacher := Teacher()))
    assert {number for number, _ in teacher.asked} == {3, *range(30, 48)}
    assert rows_of(resumed) == rows_of(make(teacher=f"{__name__}:Teacher", out=tmp_path / "whole"))
    assert {path.name for path in resumed.folder.glob("[!.]*")} == {
        *(f"{split}.jsonl" for split in SPLITS),
        *("README.md", "media", "modbias-conflicts.json"),
    }


def test_a_teacher_behind_an_endpoint(make, server):
    def write(request, reply):
        choice = reply["choices"][0]
        if rival := re.search(r'would be "(\w+)"', request.text):
            choice["message"]["content"] = f"A plain {rival[1]} wall."
        elif "is false" in request.text:
            choice["message"]["content"] = "I see another colour, so it is not right."
        elif caption := re.search(r"A plain (\w+) wall", request.text):
            choice.update(message={"content": re.search(rf"(\w)\. {caption[1]}", request.text)[1]}, logprobs=None)

    server.edit = write
    result = make(endpoint=server.url, teacher="/models/big.gguf", limit=12)
    assert (result.record.teacher, result.record.teaching.kept) == (
        "./big.gguf",
        {"conflict_caption": 12, "reasoning": 12},
    )
    assert all(
        "127.0.0.1" not in (result.folder / name).read_text() for name in ("README.md", "modbias-conflicts.json")
    )
