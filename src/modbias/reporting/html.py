"""Rendering pages and cards."""

import base64
import io
import re
from collections.abc import Callable

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from PIL import Image

from modbias.reporting import scales
from modbias.utils.errors import printable
from modbias.utils.redaction import redact_path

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
    templates.filters["redact_path"] = redact_path
    return lambda template, **values: templates.get_template(template).render(**values)


def as_code(text: str) -> str:
    """Put text in backticks for a card, so that Markdown and HTML in it stay text."""
    return "`" + re.sub(r"[`|\s]+", " ", printable(text)) + "`"


def data_url(picture: Image.Image) -> str:
    jpeg = io.BytesIO()
    picture.save(jpeg, "JPEG", quality=PICTURE_QUALITY)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()
