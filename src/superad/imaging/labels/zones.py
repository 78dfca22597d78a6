"""Zones as they are drawn in LabelMe, on one good image."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any, TypeAlias

import msgspec
import numpy as np

from superad.errors import SettingsError
from superad.imaging.decoding import ImageSource
from superad.imaging.labels.reading import read_json_text, reading
from superad.imaging.labels.shapes import as_points
from superad.imaging.sources import Named
from superad.support.arrays import Doubles, Shape

ZoneSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]
MOST_ZONES, MOST_SHAPES = 32, 256
_HIGHEST = {"threshold": 1e12, "false_reject_rate": 0.5, "min_area": 1e12}
_CIRCLE = np.linspace(0, 2 * np.pi, 48, endpoint=False)
_SETTING = re.compile(r"([a-z_-]+)\s*=\s*(\d*[.,]?\d+(?:e-?\d+)?\b|\S*)", re.IGNORECASE)


@dataclass
class DrawnZone:
    outlines: list[Doubles] = field(default_factory=list)
    """Each (points, 2), in the image's pixels."""
    settings: dict[str, float] = field(default_factory=dict)
    """Its `threshold` or `false_reject_rate`, and its `min_area`, where they are given."""


@dataclass(frozen=True)
class DrawnZones:
    zones: dict[str, DrawnZone]
    image: ImageSource | None
    """The image that they were drawn on, if the file holds it or it is still there."""
    image_name: str
    shape: Shape | None


class _Shape(msgspec.Struct):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None
    description: str | None = None


class _File(msgspec.Struct, rename="camel"):
    shapes: list[_Shape]
    image_path: str | None = None
    image_data: bytes | None = None
    image_height: int | None = None
    image_width: int | None = None


def read_zones(source: ZoneSource) -> DrawnZones:
    """Shapes with the same label are one zone."""
    path = Path("The zones") if isinstance(source, Mapping) else Path(source)
    with reading(path):
        text = msgspec.json.encode(source) if isinstance(source, Mapping) else read_json_text(path)
        file = msgspec.json.decode(text, type=_File, strict=False)
        if len(file.shapes) > MOST_SHAPES or len({x.label for x in file.shapes}) > MOST_ZONES:
            raise SettingsError(f"There may be {MOST_ZONES} zones, of {MOST_SHAPES} shapes in all.")
    zones: dict[str, DrawnZone] = {}
    for number, shape in enumerate(file.shapes, 1):
        with reading(path, f", shape {number},"):
            if not (name := shape.label.strip()):
                raise ValueError("it has no label")
            zone = zones.setdefault("ignore" if name.lower() == "ignore" else name, DrawnZone())
            zone.outlines.append(_outline(shape))
            for key, value in _settings(shape.description or "").items():
                if zone.settings.setdefault(key, value) != value:
                    raise ValueError(f"another shape gives {name} another {key}")
            if {"threshold", "false_reject_rate"} <= zone.settings.keys():
                raise ValueError(f"{name} has both a threshold and a false_reject_rate")
    named = PureWindowsPath(file.image_path or "")  # It takes both kinds of slash.
    beside = [path.parent.joinpath(*named.parts), path.parent / named.name]
    found = [] if isinstance(source, Mapping) else [each for each in beside if each.is_file()]
    height, width = file.image_height, file.image_width
    image = file.image_data or next(iter(found), None)
    return DrawnZones(zones, image, named.name, (height, width) if height and width else None)


def zones_image(drawn: DrawnZones, given: ImageSource | None, good: Sequence[Named]) -> ImageSource:
    """The image that the zones were drawn on. It may have moved to lie among the good ones."""
    namesakes = [source for name, source in good if Path(name).name == drawn.image_name]
    for image in (given, drawn.image, *namesakes[: len(namesakes) == 1]):
        if image is not None:
            return image
    raise SettingsError(
        f"The zones were drawn on {drawn.image_name or 'an image'}, which is neither in their file "
        "nor beside it. Put it there, or save the file with its image data."
    )


def _outline(shape: _Shape) -> Doubles:
    if shape.shape_type == "circle":
        centre, rim = as_points(shape.points, 2)[:2]
        return np.asarray(
            centre + np.hypot(*(rim - centre)) * np.c_[np.cos(_CIRCLE), np.sin(_CIRCLE)]
        )
    if shape.shape_type == "rectangle" and len(shape.points) == 2:
        (x0, y0), (x1, y1) = as_points(shape.points, 2)
        return np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])
    if shape.shape_type in (None, "polygon", "rectangle", "oriented_rectangle", "rotation"):
        return as_points(shape.points, 3)
    raise ValueError(f"a zone is a rectangle, circle or polygon, not a {shape.shape_type}")


def _settings(description: str) -> dict[str, float]:
    """Other words in a description are the user's own notes."""
    found = {}
    for key, value in _SETTING.findall(description):
        if (key := key.lower().replace("-", "_")) not in _HIGHEST:
            raise ValueError(f"its description sets {key}, but a zone has {', '.join(_HIGHEST)}")
        found[key] = number = float(value.replace(",", "."))
        if not (0 <= number <= _HIGHEST[key]) or (key != "min_area" and not number):
            raise ValueError(f"its {key} cannot be {value}")
    return found
