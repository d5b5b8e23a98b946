"""The annotations.xml of "CVAT for images". A picture's tag is its label, and the tag's attributes are columns."""

from pathlib import Path
from xml.etree import ElementTree

from modbias.data.items import Skipped
from modbias.data.table import RawTable, column_name, open_text
from modbias.utils.errors import InputError


def cvat_table(path: Path) -> RawTable:
    try:
        with open_text(path) as file:
            images = ElementTree.parse(file).getroot().findall("image")
    except ElementTree.ParseError as error:
        raise InputError(f"{path} is not XML ({error}). Export it again.") from None
    if not any(image.findall("tag") for image in images):
        raise InputError(f"{path} has no tagged pictures. Export tags as 'CVAT for images', or write a manifest.")
    rows, skipped = [], []
    for image in images:
        name, tags = image.get("name", ""), image.findall("tag")
        if len(labels := {tag.get("label", "") for tag in tags}) > 1:
            skipped.append(Skipped(item=name, reason=f"it has {len(labels)} tags, and an item has one label"))
            continue
        row = {column_name(each.get("name", "")): each.text for tag in tags for each in tag.findall("attribute")}
        split = {"split": image.get("subset")} if image.get("subset") else {}  # in the export of a project
        media = "/".join([*map(str, split.values()), name])
        rows.append((f"picture {media}", row | split | {"id": media, "media": media, "label": min(labels, default="")}))
    return RawTable(path, lambda: rows, skipped=skipped)
