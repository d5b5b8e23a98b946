"""Rendering pages, cards and a notebook's tables."""

import base64
import io
import re

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from PIL import Image

from modbias.evaluation.report import harm, words
from modbias.reporting import scales
from modbias.reporting.tables import Digest
from modbias.utils.errors import printable
from modbias.utils.redaction import without_folders

_templates = Environment(
    loader=ChoiceLoader(
        [
            PackageLoader(f"modbias.{name}")
            for name in ("reporting", "evaluation.report", "finetuning", "conflict_data", "vqa.report")
        ]
    ),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"harm": harm, "scales": scales, "words": words}
_templates.filters["without_folders"] = without_folders
PICTURE_QUALITY = 70


def render(template: str, **values: object) -> str:
    return _templates.get_template(template).render(**values)


def as_code(text: str) -> str:
    """For a card. Inside backticks, Markdown and HTML stay text."""
    return "`" + re.sub(r"[`|\s]+", " ", printable(text)) + "`"


def notebook_tables(digest: Digest) -> str:
    return render("notebook.html", digest=digest)


def data_url(picture: Image.Image) -> str:
    jpeg = io.BytesIO()
    picture.save(jpeg, "JPEG", quality=PICTURE_QUALITY)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()
