"""LabelMe's JSON files, one for each image. Each shape covers what LabelMe's own export paints."""

from pathlib import Path

import msgspec
import numpy as np

from superad.errors import ImageError
from superad.imaging.labels.reading import reading
from superad.imaging.labels.shapes import (
    Annotation,
    Disc,
    Figure,
    Mark,
    Outline,
    Stencil,
    Stroke,
    as_points,
    box_around,
)
from superad.imaging.masks import read_mask

LINE_WIDTH, POINT_RADIUS = 10, 5


class _Shape(msgspec.Struct):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None
    mask: bytes | None = None


class _File(msgspec.Struct, rename="camel"):
    shapes: list[_Shape]
    image_height: int | None = None
    image_width: int | None = None


def parse_labelme(path: Path, text: str) -> Annotation:
    file, marks = msgspec.json.decode(text, type=_File, strict=False), []
    for number, shape in enumerate(file.shapes, 1):
        with reading(path, f", shape {number},"):
            marks += [Mark(shape.label.strip(), figure) for figure in _figures(shape)]
    height, width = file.image_height, file.image_width
    return Annotation(path, tuple(marks), (height, width) if height and width else None)


def _figures(shape: _Shape) -> list[Figure]:
    match shape.shape_type:
        case "polygon" | None:
            return [Outline(as_points(shape.points, 1))]
        case "rectangle" | "oriented_rectangle" | "rotation":
            box = box_around(as_points(shape.points, 2))
            return [box._replace(x1=box.x1 + 1, y1=box.y1 + 1)]
        case "circle":
            centre, rim = as_points(shape.points, 2)[:2]
            return [Disc(centre, float(np.hypot(*(rim - centre))))]
        case "line" | "linestrip":
            return [Stroke(as_points(shape.points, 2), LINE_WIDTH)]
        case "point" | "points":
            return [Disc(point, POINT_RADIUS) for point in as_points(shape.points, 1)]
        case "mask":
            x, y = as_points(shape.points, 2).min(axis=0).astype(int).tolist()
            try:
                return [Stencil(read_mask(shape.mask or b""), x, y)]
            except ImageError as error:
                raise ValueError(f"its mask is no picture. {error}") from error
    raise ValueError(f"the shape type {shape.shape_type!r} is not known")
