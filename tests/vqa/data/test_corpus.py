import pytest

from modbias import InputError
from modbias.vqa.data.corpus import QuestionFiles
from tests.vqa.made_up import ids, photos, records, write, write_pair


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
