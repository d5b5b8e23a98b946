"""Published layouts, files as people write them, and splits."""

import json
import os
import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modbias import InputError, vqa
from modbias.vqa.data import splits
from modbias.vqa.data.corpus import QuestionFiles
from modbias.vqa.data.photos import ObjectBox, find_objects
from modbias.vqa.data.pickles import read_mapping
from modbias.vqa.data.priors import control_scores, prior_shift
from modbias.vqa.data.records import OOD_SETS, VqaQuestion
from modbias.vqa.data.shapes import plan_scenes
from tests.vqa.made_up import records, write, write_pair


def ids(questions):
    return {int(question.id) for question in questions}


def photos(questions):
    return {question.image for question in questions}


def test_vqa_v2_tests_on_its_validation_set(tmp_path):
    for start, part in ((0, "train2014"), (100, "val2014")):
        asked, notes = records(60, start=start)
        write(tmp_path / f"Questions/v2_OpenEnded_mscoco_{part}_questions.json", {"info": {}, "questions": asked})
        write(tmp_path / f"Annotations/v2_mscoco_{part}_annotations.json", {"annotations": notes})
    write(tmp_path / "Questions/v2_OpenEnded_mscoco_test-dev2015_questions.json", {"questions": asked})
    corpus = QuestionFiles(tmp_path).corpus()
    assert (corpus.shift, ids(corpus.test)) == ("none", set(range(100, 160)))
    assert ids(corpus.train + corpus.validation) == set(range(60))
    assert corpus.validation and photos(corpus.train).isdisjoint(photos(corpus.validation))


def test_vqa_cp_keeps_its_test(tmp_path):
    for start, part in ((0, "train"), (100, "test")):
        write_pair(
            tmp_path, records(60, start=start), *(f"vqacp_v2_{part}_{x}.json" for x in ("questions", "annotations"))
        )
    corpus = QuestionFiles(tmp_path).corpus()
    assert (corpus.shift, ids(corpus.test), corpus.split_here) == ("changing-prior", set(range(100, 160)), False)


@pytest.mark.parametrize("bundled", [False, True])
def test_vqa_vs_with_either_form_of_its_test(tmp_path, bundled):
    for start, part in ((0, "Training"), (100, "Val"), (200, "IID-Test")):
        asked, notes = records(30, start=start)
        write_pair(tmp_path / part, (asked, notes), f"{part}-Ques.json", f"{part}-Ans.json")
    if bundled:
        (tmp_path / "IID-Test/IID-Test-Ans.json").unlink()
        counts = [
            {"question_id": each["question_id"], "answer_count": {each["multiple_choice_answer"]: 10}} for each in notes
        ]
        write(tmp_path / "test_annotations.json", {"annotations": counts, "QTKW_qid": [200, 201]})
    else:
        write(tmp_path / "OOD-Test/QT+KW/OOD-Test-QT+KW-Ques.json", asked[:2])
    corpus = QuestionFiles(tmp_path).corpus()
    assert (corpus.shift, corpus.ood, ids(corpus.validation)) == (
        "shortcuts",
        {"QT+KW": ["200", "201"]},
        set(range(100, 130)),
    )
    assert [(each.type, each.answer_type) for each in corpus.test] == [
        (n["question_type"], n["answer_type"]) for n in notes
    ]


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


def test_a_question_in_both_training_and_test_is_refused(tmp_path):
    write_pair(tmp_path / "train", records(20)), write_pair(tmp_path / "test", records(20, start=19))
    with pytest.raises(InputError, match="Question 19 is in both"):
        QuestionFiles(tmp_path).corpus()


def test_parts_are_found_at_any_depth(tmp_path):
    write_pair(tmp_path, records(20), "train_questions.json", "train_annotations.json")
    write_pair(tmp_path / "test", records(20, start=20))
    assert ids(QuestionFiles(tmp_path).corpus().test) == set(range(20, 40))


def test_two_data_sets_in_one_folder_are_refused(tmp_path):
    for name in ("vqacp_v2_train", "v2_mscoco_train2014"):
        write_pair(tmp_path, records(20), f"{name}_questions.json", f"{name}_annotations.json")
    with pytest.raises(InputError, match="not two parts of one data set"):
        QuestionFiles(tmp_path)
    assert len(QuestionFiles(tmp_path / "vqacp_v2_train_questions.json").pooled()) == 20


def test_objects_come_from_cocos_instances(tmp_path):
    marks = [{"image_id": 9, "category_id": 1, "bbox": [20, 10, 80, 40], "segmentation": []}]
    coco = {"images": [{"id": 9, "width": 200, "height": 100}], "categories": [{"id": 1, "name": "dog"}]}
    write(tmp_path / "annotations/instances_val2014.json", coco | {"annotations": marks})
    assert find_objects([tmp_path]) == {"9": [ObjectBox("dog", (0.1, 0.1, 0.5, 0.5))]}


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_pickles_of_numbers_are_read(tmp_path, protocol):
    given = {1: np.array([[0.5], [2]], "<f4"), np.int64(2): np.arange(3, dtype=">i8"), "3": [np.float64(0.25)], 4: 7}
    (tmp_path / "hints.pkl").write_bytes(pickle.dumps(given, protocol))
    read = {name: np.asarray(value).tolist() for name, value in read_mapping(tmp_path / "hints.pkl").items()}
    assert read == {"1": [0.5, 2], "2": [0, 1, 2], "3": [0.25], "4": 7}


def test_a_python_2_pickle_is_read(tmp_path):
    (tmp_path / "hints.pkl").write_bytes(
        b"(dI5\ncnumpy.core.multiarray\n_reconstruct\n(cnumpy\nndarray\n(I0\ntS'b'\ntR(I1\n(I1\ntcnumpy\ndtype\n"
        b"(S'f4'\nI0\nI1\ntR(I3\nS'<'\nNNNI-1\nI-1\nI0\ntbI00\nS'\\x00\\x00\\x80?'\ntbs."
    )
    assert read_mapping(tmp_path / "hints.pkl")["5"].tolist() == [1.0]


def test_a_pickle_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for value, message in ((Trap(), "it would run"), (np.array([None]), "not of numbers")):
        (tmp_path / "hints.pkl").write_bytes(pickle.dumps({1: value}))
        with pytest.raises(InputError, match=message):
            read_mapping(tmp_path / "hints.pkl")
    assert not (tmp_path / "ran").exists()


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(60, 300))
def test_a_changing_prior_split_loses_nothing_and_shares_no_photo(seed, count):
    pairs = zip(*records(count, seed), strict=True)
    questions = [
        VqaQuestion(
            str(a["question_id"]), str(a["image_id"]), "", n["question_type"], "other", n["multiple_choice_answer"], ()
        )
        for a, n in pairs
    ]
    train, test = splits.changing_prior(questions, seed)
    assert sorted(ids(train)) == sorted(set(range(count)) - ids(test))
    assert photos(train).isdisjoint(photos(test))
    assert count / 3 <= len(test) < count / 3 + 10
    assert ids(splits.changing_prior(questions[::-1], seed)[1]) == ids(test)
    assert prior_shift(train, test) > prior_shift(*splits.at_random(questions, count / 3, seed))


def test_the_tail_of_a_shortcut_is_its_rare_answers():
    answers = {"banana": ["yellow"] * 27 + ["green"] * 3, "car": ["red", "blue", "tan"] * 10}
    rows = [(word, answer) for word in answers for answer in answers[word]]
    questions = [
        VqaQuestion(str(n), word, f"What color is {word}?", "what color is", "other", answer, ())
        for n, (word, answer) in enumerate(rows)
    ]
    sets = splits.ood_sets(questions, questions[:29], {word: [ObjectBox(word, ())] for word in answers})
    assert tuple(sets) == OOD_SETS
    assert sets["KW"] == sets["KO"] == sets["QT+KW+KO"] == ["27", "28"]
    assert sets["KWP"] == sets["KOP"] == []
    assert tuple(splits.ood_sets(questions, questions, {})) == OOD_SETS[:4]


def test_a_split_is_a_data_folder_and_never_overwrites_another(tmp_path):
    data = write_pair(tmp_path / "data", records(200))
    result = vqa.split(data, out=data / "split")
    assert "Answer priors moved by" in repr(result)
    assert QuestionFiles(result.folder).corpus().fingerprint == QuestionFiles(data).corpus().fingerprint
    vqa.split(data, out=result.folder)
    for out, message in (
        (result.folder, "a different split"),
        (data, "is being split"),
        (tmp_path, "not a split folder"),
    ):
        with pytest.raises(InputError, match=message):
            vqa.split(data, out=out, seed=1)
    (result.folder / "test_questions.json").unlink()
    with pytest.raises(InputError, match="lacks a part"):
        QuestionFiles(result.folder)


def test_the_real_photos_give_all_nine_sets(shared_data, tmp_path):
    corpus = QuestionFiles(
        vqa.split(shared_data / "coco_vqa2_mini", out=tmp_path / "vs", kind="shortcuts").folder
    ).corpus()
    assert tuple(name for name, listed in corpus.ood.items() if listed) == OOD_SETS
    guessed = dict(
        zip(
            (each.id for each in corpus.test),
            control_scores(corpus.train, corpus.test, "official")["prior-only"],
            strict=True,
        )
    )
    assert np.mean([guessed[name] for name in corpus.ood["QT"]]) < np.mean(list(guessed.values())) / 3


def test_generated_pictures_hold_the_answer_and_only_training_has_the_shortcut(shapes):
    train, _, test = plan_scenes(4000, 0.9, seed=1)
    for scene in train + test:
        colours = [colour for shape, colour in scene.shapes if shape in scene.question.text]
        truth = {"other": "".join(colours), "yes/no": "yes" if colours else "no", "number": str(len(colours))}
        assert scene.question.answer == truth[scene.question.answer_type]
    for part, share in ((train, 0.9), (test, 0.25)):
        counts = Counter(each.question.answer for each in part if each.question.type == "what color is the circle")
        assert counts["red"] / counts.total() == pytest.approx(share, abs=0.08)
    assert len(json.loads((shapes / "test_questions.json").read_text())["questions"]) == 60
