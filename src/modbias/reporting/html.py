"""Rendering pages, cards and a notebook's tables."""

import base64
import io
import re
from collections.abc import Callable

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from PIL import Image

from modbias.reporting import scales
from modbias.reporting.tables import TextReport
from modbias.utils.errors import printable
from modbias.utils.redaction import without_folders

PICTURE_QUALITY = 70


def renderer(package: str, **helpers: object) -> Callable[..., str]:
    """Return a function that renders a template of `package` by name. Its templates can use `helpers`."""
    templates = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("modbias.reporting")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"scales": scales, **helpers}
    templates.filters["without_folders"] = without_folders
    return lambda template, **values: templates.get_template(template).render(**values)


def as_code(text: str) -> str:
    """For a card. Inside backticks, Markdown and HTML stay text."""
    return "`" + re.sub(r"[`|\s]+", " ", printable(text)) + "`"


def notebook_tables(text_report: TextReport) -> str:
    return renderer("modbias.reporting")("notebook.html", text_report=text_report)


def data_url(picture: Image.Image) -> str:
    jpeg = io.BytesIO()
    picture.save(jpeg, "JPEG", quality=PICTURE_QUALITY)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()
