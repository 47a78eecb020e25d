"""Self-contained pages, from the templates beside this file."""

import base64
import io
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

_TEMPLATES = Environment(
    loader=PackageLoader("deepphasecut.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(template: str, **context: Any) -> str:
    """Fill a template. Whatever `context` holds stays text."""
    return _TEMPLATES.get_template(template).render(context)


def data_uri(picture: Figure | bytes) -> str:
    """Return a figure, or the bytes of a PNG file, as the `src` of an image."""
    if isinstance(picture, Figure):
        png = io.BytesIO()
        picture.savefig(png, format="png")
        picture = png.getvalue()
    return "data:image/png;base64," + base64.b64encode(picture).decode()
