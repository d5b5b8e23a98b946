"""Panda-70M as its downloader leaves it. It has no labels, so a video's category on YouTube serves as one."""

import re
from collections.abc import Iterator
from pathlib import Path

from modbias.data.benchmarks.files import walk
from modbias.data.formats.json_files import load, only
from modbias.data.items import Skipped
from modbias.data.table import RawRow, RawTable
from modbias.utils.errors import InputError
from modbias.utils.redaction import short_name

CSV_COLUMNS = {"videoid", "url", "timestamp", "caption"}
SHARD_FILE = re.compile(r"\d+(\.parquet|_stats\.json)")


def is_download(folder: Path) -> bool:
    return any(folder.glob("[0-9]*/[0-9]*_[0-9]*.json"))


def clips(folder: Path, listing: RawTable | None = None) -> Iterator[RawRow | Skipped]:
    """Read the downloaded clips. With the set's CSV, keep only its videos, and take labels from any `label` column."""
    downloaded = [_clip(path) for path in walk(folder, {".json"}) if re.fullmatch(r"\d+_\d+", path.stem)]
    urls = {clip["group"] for clip in downloaded if isinstance(clip, dict)}
    if not urls:
        raise InputError(f"No clip of Panda-70M is under {folder}. Give the downloader's folder with --media-dir.")
    listed = {row["url"]: row for _, row in listing.rows() if row.get("url") in urls} if listing else None
    for clip in downloaded:
        if listed is None or isinstance(clip, Skipped):
            yield clip
        elif row := listed.get(clip["group"]):
            yield clip | {"label": row.get("label", clip["label"])}


def _clip(sidecar: Path) -> RawRow | Skipped:
    try:
        about = load(sidecar, only("caption", "url", "yt_meta_dict", "info", "categories"))
        categories = ((about.get("yt_meta_dict") or {}).get("info") or {}).get("categories") or [None]
    except (InputError, AttributeError, OSError):  # an interrupted download leaves such files
        return Skipped(item=sidecar.stem, reason=f"{short_name(sidecar)} is damaged; download the clip again")
    return {
        "id": sidecar.stem,
        "media": sidecar.with_suffix(".mp4"),
        "label": categories[0],
        "caption": about.get("caption"),
        "group": about.get("url"),
    }
