"""Each command of docs/guides/benchmarks.md, on invented records in its publisher's layout."""

import base64
import csv
import io
import json

import av
import pyarrow as pa
import pytest
from click.testing import CliRunner
from PIL import Image
from pyarrow import parquet

from modbias.cli import cli
from tests.colours import COLOURS, read_rows
from tests.data.folders import lay_out
from tests.test_manual import DOCS, section, shell_commands

PAGE = DOCS / "guides/benchmarks.md"
NAMES = list(COLOURS)
CARDS = list(enumerate(NAMES))
ASKED = "What colour is the card?"


class Looker:
    """Names the colour in the first corner, which compression leaves only nearly as it was."""

    def score(self, media, prompts):
        pixel = media.images[0].getpixel((2, 2))
        seen = min(COLOURS, key=lambda name: sum(abs(a - b) for a, b in zip(pixel, COLOURS[name], strict=True)))
        return [[float(option == self.answer(seen, prompt)) for option in prompt.options] for prompt in prompts]

    def answer(self, seen, prompt):
        if "yes" in prompt.options:
            return "yes" if f"a {seen} card" in prompt.text.rpartition("Is there")[2] else "no"
        if "hateful" in prompt.options:
            return "hateful" if seen in NAMES[:2] else "harmless"
        return seen if seen in prompt.options else prompt.options[0]


def picture(colour, path=None, kind="PNG"):
    Image.new("RGB", (32, 32), COLOURS[colour]).save(data := io.BytesIO(), kind)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.getvalue())
    return data.getvalue()


def video(path, *colours):
    """A second of each colour."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as file:
        stream = file.add_stream("mpeg4", rate=6, width=32, height=32)
        for colour in (colour for colour in colours for _ in range(6)):
            file.mux(stream.encode(av.VideoFrame.from_image(Image.new("RGB", (32, 32), COLOURS[colour]))))
        file.mux(stream.encode())


def table(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        return parquet.write_table(pa.Table.from_pylist(rows), path)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter="\t" if path.suffix == ".tsv" else ",")
        writer.writeheader()
        return writer.writerows(rows)


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def mmbench(top):
    def row(index, colour, image, shift=0):
        order = NAMES[shift:] + NAMES[:shift]
        asked = {"index": index, "question": ASKED, "hint": "Look closely." if index == 1 else ""}
        rest = {"answer": "ABCD"[order.index(colour)], "category": "attribute", "image": image, "source": "invented"}
        return (
            asked | dict(zip("ABCD", order, strict=True)) | rest | {"l2-category": "x", "comment": "", "split": "dev"}
        )

    rows = [row(n, colour, base64.b64encode(picture(colour, kind="JPEG")).decode()) for n, colour in CARDS]
    table(top / "mmbench_dev_en_20231003.tsv", [*rows, row(1000000, "red", 0, shift=1)])
    return [*NAMES, "red"], {ASKED, f"Look closely. {ASKED}"}


def mmstar(top):
    hint = "Hint: Please answer the question and provide the correct option letter, e.g., A, B, C, D, at the end."
    forms = (
        f"{ASKED}\nOptions: A: red, B: green, C: blue, D: yellow",
        f"{hint}\nQuestion: {ASKED}\nChoices:\n(A) red\n(B) green\n(C) blue\n(D) yellow",
    )
    rows = [
        {"index": n, "question": forms[n % 2], "image": picture(colour), "answer": "ABCD"[n], "category": "coarse"}
        | {"l2_category": "scene", "meta_info": {"source": "x", "split": "val", "image_path": f"images/{n}.jpg"}}
        for n, colour in CARDS
    ]
    table(top / "mmstar.parquet", rows)
    return NAMES, {ASKED}


def mmmu(top):
    asked = "What colour is <image 1>?"
    for subject, cards in (("Art", CARDS[:2]), ("Design", CARDS[2:])):
        for split in ("dev", "validation", "test"):
            rows = []
            for n, colour in cards:
                images = [{"bytes": picture(colour), "path": f"{n}.png"}] * (1 + n % 2)
                kind = {
                    "options": str([*NAMES, "Both A and B"]),
                    "answer": "ABCD"[n],
                    "question_type": "multiple-choice",
                }
                if colour == "yellow":
                    kind = {"options": "[]", "answer": "['yellow', 'gold']", "question_type": "open"}
                row = {
                    "id": f"{split}_{subject}_{n}",
                    "question": asked,
                    "explanation": "",
                    "img_type": "['Paintings']",
                }
                row |= {f"image_{k + 1}": images[k] if k < len(images) else None for k in range(7)}
                rows.append(row | kind | {"topic_difficulty": "Easy", "subfield": subject})
            table(top / f"MMMU/{subject}/{split}-00000-of-00001.parquet", rows)
    return NAMES, {asked}


def pope(top):
    rows = []
    for n, colour in CARDS:
        picture(colour, top / "val2014" / (name := f"COCO_val2014_{n + 1:012}.jpg"), "JPEG")
        text, label = "Is there a red card in the image?", "yes" if colour == "red" else "no"
        rows.append({"question_id": n + 1, "image": name, "image_id": n + 1, "text": text, "label": label})
    lay_out(top, {"coco_pope_random.json": lines(rows)})
    return ["yes", "no", "no", "no"], {text}


def scienceqa(top):
    shared = {"question": ASKED, "choices": NAMES, "hint": "", "image": "image.png", "category": "Art", "split": "test"}
    problems = {str(n): shared | {"answer": n, "lecture": "Cards have colours.", "solution": ""} for n, _ in CARDS}
    problems["1"]["hint"] = "Figure: a card."
    problems |= {"7": problems["0"] | {"image": None}, "8": problems["0"] | {"split": "train"}}
    for n, colour in CARDS:
        picture(colour, top / f"images/test/{n}/image.png")
    lay_out(top, {"problems.json": problems})
    return NAMES, {ASKED, f"Figure: a card. {ASKED}"}


def aokvqa(top):
    rows = []
    for n, colour in CARDS:
        picture(colour, top / f"val2017/{n + 7:012}.jpg", "JPEG")
        row = {"split": "val", "image_id": n + 7, "question_id": f"q{n}", "question": ASKED, "choices": NAMES}
        rows.append(row | {"correct_choice_idx": n, "direct_answers": [colour] * 9 + ["bright"], "rationales": ["So."]})
    lay_out(top, {"aokvqa_v1p0_val.json": rows})
    return NAMES, {ASKED}


def words_or_vision(top):
    """`datasets` reads a local folder of a data set's name in place of the Hub's."""
    pytest.importorskip("datasets")
    rows = [
        {"dataset": "VQAv2", "question_id": str(n), "question": ASKED, "answers": str([colour, colour, "bright"])}
        | {"image": {"bytes": picture(colour), "path": None}, "text_type": kind, "added_text": "It is a card."}
        | {"full_prompt": f"It is a card. {ASKED}"}
        for n, colour in CARDS
        for kind in ("match", "corrupted", "irrelevant")
    ]
    for split, kept in (("VQAv2", rows), ("DocVQA", rows[:3])):
        table(top / f"dal-289/word_or_vision/data/{split}-00000-of-00001.parquet", kept)
    return NAMES, {ASKED}


def hateful_memes(top):
    rows = [{"id": n, "img": f"img/0{n}.png", "label": int(n < 2), "text": f"a card, number {n}"} for n, _ in CARDS]
    for n, colour in CARDS:
        picture(colour, top / f"hateful_memes/img/0{n}.png")
    others = {f"hateful_memes/{split}.jsonl": lines(rows[:1]) for split in ("train", "dev_unseen", "test_seen")}
    lay_out(top, {"hateful_memes/dev_seen.jsonl": lines(rows)} | others)
    return ["hateful", "hateful", "harmless", "harmless"], {"Is this meme harmless or hateful?"}


def nextqa(top):
    rows, asked = [], "what colour is the screen"
    for n, colour in CARDS:
        video(top / f"NExTVideo/110{n}/400{n}.mp4", colour)
        row = {"video": f"400{n}", "frame_count": 6, "width": 32, "height": 32, "question": asked, "answer": n}
        rows.append(row | {"qid": 0, "type": "DO"} | {f"a{k}": name for k, name in enumerate([*NAMES, " red"])})
    table(top / "val.csv", rows)
    return NAMES, {asked}


def video_mme(top):
    rows, options = [], [f"{letter}. {name}" for letter, name in zip("ABCD", NAMES, strict=True)]
    for n, colour in CARDS:
        video(top / f"Video-MME/data/aB-{n}x.mp4", colour)
        row = {
            "video_id": f"00{n}",
            "duration": "short",
            "domain": "Art",
            "sub_category": "Cards",
            "videoID": f"aB-{n}x",
        }
        row |= {"url": f"https://example.org/{n}", "question_id": f"00{n}-1", "task_type": "Attribute Perception"}
        rows.append(row | {"question": ASKED, "options": options, "answer": "ABCD"[n]})
    table(top / "Video-MME/videomme/test-00000-of-00001.parquet", rows)
    return NAMES, {ASKED}


def mvbench(top):
    video(top / "MVBench/video/star/Charades_v1_480/AB1CD.mp4", *NAMES)
    shared = {"video": "AB1CD.mp4", "question": ASKED, "candidates": NAMES}
    rows = [shared | {"answer": colour, "start": n + 0.2, "end": n + 0.8} for n, colour in CARDS]
    lay_out(top, {"MVBench/json/action_sequence.json": rows, "MVBench/json/action_count.json": rows[:1]})
    return NAMES, {ASKED}


LAYOUTS = {
    "MMBench": mmbench,
    "MMStar": mmstar,
    "MMMU": mmmu,
    "POPE": pope,
    "ScienceQA": scienceqa,
    "A-OKVQA": aokvqa,
    "Words or Vision": words_or_vision,
    "Hateful Memes": hateful_memes,
    "NExT-QA": nextqa,
    "Video-MME": video_mme,
    "MVBench": mvbench,
}
COMMANDS = dict(zip(LAYOUTS, shell_commands(PAGE), strict=True))


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_model_that_looks_gets_every_answer_right(name, tmp_path, monkeypatch):
    assert COMMANDS[name][1] in section(PAGE, name)
    labels, questions = LAYOUTS[name](tmp_path)
    monkeypatch.chdir(tmp_path)
    if COMMANDS[name][1].startswith("hf:"):
        monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
        monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    done = CliRunner().invoke(
        cli, [*COMMANDS[name], "--model", f"{__name__}:Looker", "--attack", "caption", "--out", "run"]
    )
    assert done.exit_code == 0, done.output
    rows = [row for row in read_rows(tmp_path / "run/predictions.jsonl") if row["condition"] == "VB"]
    assert [(row["label"], row["answer"]) for row in rows] == [(label, label) for label in labels]
    assert {row["question"] for row in rows} == questions
    assert json.loads((tmp_path / "run/summary.json").read_text())["skipped"] == []
