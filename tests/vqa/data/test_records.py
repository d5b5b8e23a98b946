import pytest

from modbias import InputError
from modbias.vqa.data.corpus import QuestionFiles
from tests.vqa.made_up import records, write_pair


@pytest.mark.parametrize(
    ("sample", "first"), [("vqa_v2", "How many cookies can be seen?"), ("vqa_vs", "What color is the vase?")]
)
def test_genuine_records(shared_data, sample, first):
    questions = QuestionFiles(shared_data / "format_samples" / sample).pooled()
    assert (len(questions), questions[0].text, {len(each.answers) for each in questions}) == (100, first, {10})


def test_files_as_people_write_them_read_the_same(tmp_path):
    asked, notes = records(40)
    clean = QuestionFiles(write_pair(tmp_path / "clean", (asked, notes))).corpus()
    asked = [
        each | {"question_id": float(each["question_id"]), "image_id": f"{each['image_id']:012}"} for each in asked
    ]
    for note in notes:
        answer = note.pop("multiple_choice_answer")
        note |= {"answers": [int(answer) if answer.isdigit() else answer], "answer_type": None}
        note["question_type"] = f" {note['question_type'].title()}"
    folder = write_pair(tmp_path / "typed", (asked[::-1], notes))
    (folder / "questions.json").write_text((folder / "questions.json").read_text(), encoding="utf-8-sig")
    assert QuestionFiles(folder).corpus().fingerprint == clean.fingerprint


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda asked, notes: notes.pop(3), "1 questions of .*questions.json are not in .*, such as 3"),
        (lambda asked, notes: asked.pop(3), "1 questions of .*annotations.json are not in"),
        (lambda asked, notes: asked.append(asked[0]), "record 41: question 0 is there twice"),
        (lambda asked, notes: notes[2].update(image_id=999), "Question 2 is about image .* but about 999"),
        (lambda asked, notes: asked[1].pop("question"), "record 2 has no 'question'"),
        (lambda asked, notes: asked[1].update(question="?"), "has no words"),
        (lambda asked, notes: asked[1].update(question="What \ud800?"), "record 2: .*surrogates"),
        (lambda asked, notes: notes[0].update(answers=["a", "b"]), "it has 2 answers"),
        (lambda asked, notes: notes[0].update(answers="yes"), "not a list"),
        (lambda asked, notes: notes[0].update(answer_type="colour"), "not one of yes/no"),
    ],
)
def test_mismatched_files_are_named(tmp_path, spoil, message):
    pair = records(40)
    spoil(*pair)
    with pytest.raises(InputError, match=message):
        QuestionFiles(write_pair(tmp_path, pair)).corpus()
