"""MSR-VTT: a clip's category is its label."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from modbias.data.benchmarks.files import finder
from modbias.data.media.decoding import VIDEOS
from modbias.data.table import RawRow

CATEGORIES = (
    "music,people,gaming,sports/actions,news/events/politics,education,tv shows,movie/comedy,animation,vehicles/autos,"
    "howto,travel,science/technology,animals/pets,kids/family,documentary,food/drink,cooking,beauty/fashion,"
    "advertisement"
)


def clips(path: Path, document: Any, media: Path) -> Iterator[RawRow]:
    find = finder(media, VIDEOS, lambda file: [file.stem])
    labels = {str(number): name for number, name in enumerate(CATEGORIES.split(","))}
    captions = defaultdict(list)
    for sentence in document["sentences"]:
        captions[sentence["video_id"]].append(sentence["caption"])
    for video in document["videos"]:
        name, label = video["video_id"], labels.get(video["category"])
        yield {"id": name, "media": find(name), "label": label, "caption": captions[name], "group": video.get("url")}
