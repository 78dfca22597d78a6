"""Self-contained HTML pages: no scripts, and nothing fetched from anywhere."""

import base64
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("superad.reports"), autoescape=True, undefined=StrictUndefined
    )
    environment.filters.update(percent=percent, jpeg=_jpeg_address)
    return environment.get_template(template).render(values)


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{100 * share:.1f}"


def _jpeg_address(content: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(content).decode()}"
