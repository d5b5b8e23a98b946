"""Published data sets as they unpack: made-up records in their formats, then genuine ones."""

import pytest

from modbias import InputError
from modbias.data.config import DataConfig
from modbias.data.dataset import read_dataset
from tests.colours import Follows
from tests.data.folders import lay_out, read


def test_mmworld(tmp_path):
    asked = {"question": "Why?", "options": {"a": "Rain", "b": "Wind"}, "correct_answer_label": "b"}
    videos = [
        {"video_id": "v1", "discipline": "Game", "captions": ["Chess."], "questions": [asked]},
        {
            "video_id": "https://example.org/shorts/v2",
            "discipline": "Science",
            "captions": ["A kite."],
            "questions": [asked | {"requires_audio": True}, asked | {"options": {"a": "Same", "b": "Same"}}],
        },
    ]
    lay_out(tmp_path, {"mmworld.json": videos, "all_data/v1/any name.mp4": "", "all_data/shorts:v2.MP4": ""})
    assert read(tmp_path, "media label caption")[0] == [
        (tmp_path / "all_data/v1/any name.mp4", "Game", "Chess."),
        (tmp_path / "all_data/shorts:v2.MP4", "Science", "A kite."),
    ]
    items, skipped = read(tmp_path, "id label options group", task="questions")
    assert items == [("v1#1", "Wind", ("Rain", "Wind"), "v1")]
    assert ["sound" in reason for reason in skipped.values()] == [True, False]
    assert read_dataset(tmp_path, DataConfig(task="questions")).out_of_scope == 1


def test_msrvtt(tmp_path):
    document = {
        "videos": [
            {"video_id": "video0", "category": 9, "url": "u"},
            {"video_id": "video1", "category": 19, "url": "u"},
        ],
        "sentences": [{"video_id": "video0", "caption": "a car"}, {"video_id": "video1", "caption": "an advert"}],
    }
    lay_out(tmp_path, {"notes/train_val_videodatainfo.json": document, "TrainValVideo/video0.mp4": ""})
    with pytest.raises(InputError, match="--media-dir"):
        read(tmp_path / "notes", "id")
    assert read(tmp_path / "notes", "media label caption group", media_dir=tmp_path)[0] == [
        (tmp_path / "TrainValVideo/video0.mp4", "vehicles/autos", "a car", "u"),
        (tmp_path / "video1", "advertisement", "an advert", "u"),
    ]


def test_coco_captions(tmp_path):
    captions = {"images": [{"id": 9}, {"id": 10}], "annotations": [{"image_id": 9, "caption": "A dog."}]}
    lay_out(tmp_path, {"annotations/captions_val2017.json": captions, "val2017/000000000009.jpg": ""})
    with pytest.raises(InputError, match="serves only to train"):
        read(tmp_path, "id")
    instances = {
        "categories": [{"id": n, "supercategory": kind} for n, kind in enumerate(["person", "animal", "food"])],
        "annotations": [{"image_id": i, "category_id": c} for i, c in [(9, 0), (9, 1), (9, 1), (10, 1), (10, 2)]],
    }
    items, skipped = read(lay_out(tmp_path, {"annotations/instances_val2017.json": instances}), "media label caption")
    assert (items, list(skipped)) == ([(tmp_path / "val2017/000000000009.jpg", "animal", "A dog.")], ["10"])
    assert read_dataset(tmp_path, DataConfig()).out_of_scope == 1


@pytest.mark.parametrize(
    ("questions", "annotations", "wrapped"),
    [
        ("v2_OpenEnded_mscoco_val2014_questions.json", "v2_mscoco_val2014_annotations.json", True),
        ("vqacp_v2_test_questions.json", "vqacp_v2_test_annotations.json", False),
        ("Val-Ques.json", "Val-Ans.json", False),
    ],
)
def test_vqa(tmp_path, questions, annotations, wrapped):
    asked = [{"question_id": 9000, "image_id": 9, "question": "Is it wet?"}]
    answers = [{"question_id": 9000, "question_type": "is it", "answer_type": "yes/no", "multiple_choice_answer": "no"}]
    photo = "val2014/COCO_val2014_000000000009.jpg"
    lay_out(tmp_path, {questions: {"questions": asked} if wrapped else asked, photo: ""})
    with pytest.raises(InputError, match="no answers beside it"):
        read(tmp_path, "id")
    lay_out(tmp_path, {annotations: {"annotations": answers} if wrapped else answers})
    assert read(tmp_path, "id media group question label")[0] == [("9000", tmp_path / photo, "9", "Is it wet?", "no")]


def test_panda(tmp_path):
    def sidecar(caption, url):
        return {"caption": caption, "url": url, "yt_meta_dict": {"info": {"categories": ["Sports"]}}}

    files = {"00000/0000000_00000.json": sidecar("A run.", "u"), "00000/0000001_00000.json": sidecar("A jump.", "v")}
    damaged = {"00000/0000002_00000.json": "{", "00000/0000003_00000.json": "[]"}
    lay_out(tmp_path, files | damaged | {"00000.parquet": "", "00000_stats.json": {}})
    items, skipped = read(tmp_path, "media label caption group")
    assert (items[0], len(items)) == ((tmp_path / "00000/0000000_00000.mp4", "Sports", "A run.", "u"), 2)
    assert skipped == {
        f"000000{n}_00000": f"00000/000000{n}_00000.json is damaged; download the clip again" for n in (2, 3)
    }
    assert read_dataset(tmp_path, DataConfig()).out_of_scope == 0
    listing = "videoID,url,timestamp,caption,label\nx,v,\"[['0:00:01.000', '0:00:02.000']]\",['A jump.'],athletics\n"
    assert read(lay_out(tmp_path, {"panda70m_testing.csv": listing}), "label caption")[0] == [("athletics", "A jump.")]


def test_genuine_records(shared_data, tmp_path):
    samples, photos = shared_data / "format_samples", shared_data / "coco_vqa2_mini"
    lay_out(tmp_path, {"eng_vid1/a.mp4": ""})
    assert read(samples / "mmworld", "label", media_dir=tmp_path)[0] == [("Tech & Engineering",)]
    assert len(read(samples / "mmworld", "options", media_dir=tmp_path, task="questions")[0][0][0]) == 4
    clips, _ = read(samples / "msrvtt", "label caption", media_dir=tmp_path)
    assert (len(clips), clips[1][0], all(caption for _, caption in clips)) == (10, "food/drink", True)
    assert [len(read(samples / name, "id", media_dir=photos)[0]) for name in ("vqa_v2", "vqa_vs/Val")] == [100, 100]
    with pytest.raises(InputError, match="serves only to train"):
        read(samples / "coco_captions", "id")


def test_real_vqa_questions_are_audited(run, shared_data):
    result = run(shared_data / "coco_vqa2_mini", Follows(), limit=40, choices=4)
    assert (result.plain.n, result.skipped, result.run.data.templated_captions) == (40, [], 40)


@pytest.mark.parametrize(
    "document",
    [
        [{"question_id": 1, "image_id": 9, "question": "Is it wet?", "answer": "no"}],
        {"images": [{"media": "000000000009.jpg", "label": "no"}], "annotations": "none yet"},
        {"videos": [{"media": "000000000009.jpg", "label": "no"}], "sentences": 1},
    ],
)
def test_a_file_that_only_shares_a_sets_field_names_is_a_manifest(tmp_path, document):
    lay_out(tmp_path, {"mine.json": document, "000000000009.jpg": ""})
    assert read(tmp_path, "media label")[0] == [(tmp_path / "000000000009.jpg", "no")]
