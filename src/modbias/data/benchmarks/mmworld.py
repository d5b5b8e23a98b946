"""MMWorld: the thesis's task of telling disciplines apart, or the set's own questions."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from modbias.data.benchmarks.files import finder
from modbias.data.media.decoding import VIDEOS
from modbias.data.table import OutOfScope, RawRow

# A question that the picture cannot answer, or that needs no picture, says nothing about looking.
UNFIT = {
    ("requires_audio", True): "MMWorld marks the question as needing sound",
    ("requires_visual", False): "MMWorld marks the question as not needing the picture",
    ("question_only", True): "MMWorld marks the question as answerable without the video",
}


def disciplines(path: Path, document: Any, media: Path) -> Iterator[RawRow]:
    find = finder(media, VIDEOS, lambda file: [file.stem.removeprefix("shorts:"), file.parent.name])
    for video in document:
        yield {
            "id": video["video_id"],
            "media": find(video["video_id"].rpartition("/")[2].removeprefix("shorts:")),
            "label": video["discipline"],
            "caption": video.get("captions"),
            "group": video.get("video_url") or video["video_id"],
        }


def questions(path: Path, document: Any, media: Path) -> Iterator[RawRow | OutOfScope]:
    for video, row in zip(document, disciplines(path, document, media), strict=True):
        for number, asked in enumerate(video["questions"], start=1):
            name = f"{row['id']}#{number}"
            if reason := next((why for (flag, value), why in UNFIT.items() if asked.get(flag) is value), None):
                yield OutOfScope(item=name, reason=reason)
            else:
                label = asked["options"].get(asked.get("correct_answer_label")) or asked.get("answer")
                yield row | {"id": name, "question": asked["question"], "options": asked["options"], "label": label}
