import numpy as np
import pytest

from modbias import InputError, vqa
from modbias.vqa.data.corpus import QuestionFiles
from modbias.vqa.data.records import OOD_SETS
from modbias.vqa.metrics import control_scores
from tests.vqa.made_up import records, write_pair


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
