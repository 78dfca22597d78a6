"""The shapes that labelling tools draw, and the pixels that each covers."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from superad.errors import DatasetError
from superad.support.arrays import Doubles, Ints, Mask, Pixels, Shape

FARTHEST = 1e6
"""No coordinate may be larger. OpenCV draws with integers, which must not overflow."""
# People cut a hole into a shape by drawing over it with one of these classes.
_ERASERS = frozenset({"background", "ignore", "exclude"})


class Figure(Protocol):
    def paint(self, canvas: Pixels, value: int) -> None: ...


class Box(NamedTuple):
    """It says where a defect is, but not which pixels belong to it. The ends are excluded."""

    x0: float
    y0: float
    x1: float
    y1: float
    is_relative: bool = False
    """Whether the numbers are shares of the image's width and height."""

    def window(self, shape: Shape) -> tuple[slice, slice]:
        height, width = shape if self.is_relative else (1, 1)
        rows, columns = (
            slice(max(0, round(low)), max(0, round(high), round(low) + 1))
            for low, high in (
                (self.y0 * height, self.y1 * height),
                (self.x0 * width, self.x1 * width),
            )
        )
        return rows, columns

    def paint(self, canvas: Pixels, value: int) -> None:
        canvas[self.window(canvas.shape)] = value


class Polygon(NamedTuple):
    """It covers the pixels whose centres lie inside it, as COCO defines."""

    points: Doubles
    is_relative: bool = False

    def paint(self, canvas: Pixels, value: int) -> None:
        size = canvas.shape[::-1]
        points = self.points * (size if self.is_relative else 1) - 0.5
        start, end = points, np.concatenate([points[1:], points[:1]])
        first, last = (np.ceil(each[:, 1]).clip(0, size[1]).astype(int) for each in (start, end))
        # Each edge crosses the centre lines of some rows. Sorted, the crossings pair into spans.
        counts = np.abs(last - first)
        edge = np.repeat(np.arange(len(points)), counts)
        rows = np.arange(len(edge)) + (np.minimum(first, last) - counts.cumsum() + counts)[edge]
        (x, y), (across, down) = start[edge].T, (end - start)[edge].T
        columns = np.ceil(x + (rows - y) * across / down).clip(0, size[0]).astype(int)
        order = np.lexsort((columns, rows))
        spans = columns[order].reshape(-1, 2)
        for row, (left, right) in zip(rows[order][::2].tolist(), spans.tolist(), strict=True):
            canvas[row, left:right] = value
        if (spans[:, 0] == spans[:, 1]).all():  # A hairline must not vanish between the centres.
            Stroke(points, 1).paint(canvas, value)


class Outline(NamedTuple):
    """A polygon through the middles of its border pixels, which belong to it, as in LabelMe."""

    points: Doubles

    def paint(self, canvas: Pixels, value: int) -> None:
        cv2.fillPoly(canvas, [self.points.round().astype(np.int32)], value)


class Stroke(NamedTuple):
    points: Doubles
    width: int

    def paint(self, canvas: Pixels, value: int) -> None:
        cv2.polylines(canvas, [self.points.round().astype(np.int32)], False, value, self.width)


class Disc(NamedTuple):
    centre: Doubles
    radius: float

    def paint(self, canvas: Pixels, value: int) -> None:
        cv2.circle(canvas, self.centre.round().astype(int).tolist(), round(self.radius), value, -1)


class Runs(NamedTuple):
    """The lengths of unmarked and marked runs in turn, down one column after another."""

    lengths: Ints

    def paint(self, canvas: Pixels, value: int) -> None:
        ends = self.lengths.cumsum().tolist()
        for start, end in zip(ends[::2], ends[1::2], strict=False):
            canvas.T.flat[start:end] = value


class Stencil(NamedTuple):
    """A small mask, and the place of its top left pixel."""

    mask: Mask
    x: int
    y: int

    def paint(self, canvas: Pixels, value: int) -> None:
        rows, columns = np.nonzero(self.mask)
        rows, columns = rows + self.y, columns + self.x
        inside = (
            (rows >= 0) & (rows < canvas.shape[0]) & (columns >= 0) & (columns < canvas.shape[1])
        )
        canvas[rows[inside], columns[inside]] = value


class Mark(NamedTuple):
    kind: str
    """Its class name."""
    figure: Figure

    @property
    def erases(self) -> bool:
        return self.kind.strip("_ ").lower() in _ERASERS

    @property
    def is_region(self) -> bool:
        return self.kind.replace("_", " ").lower() in ("roi", "region of interest")


@dataclass(frozen=True)
class Annotation:
    """What one label file says about one image."""

    file: Path
    marks: tuple[Mark, ...]
    shape: Shape | None = None
    """The size of the image that was labelled, if the file states it."""
    image_name: str | None = None

    def draw(self, shape: Shape) -> Mask:
        if self.shape not in (None, shape):
            height, width = self.shape or shape
            turned = " The labelling tool may have ignored its rotation tag."
            raise DatasetError(
                f"{self.file} labels an image of {width}x{height}, but that image is "
                f"{shape[1]}x{shape[0]}.{turned * ((width, height) == shape)}"
            )
        canvas = np.zeros(shape, np.uint8)
        for mark in self.marks:
            mark.figure.paint(canvas, int(not mark.erases))
        return canvas.view(bool)


def as_points(numbers: object, fewest: int) -> Doubles:
    """(points, 2) coordinates, or a ValueError that says what is wrong with them."""
    points = np.array(numbers, np.float64)
    if points.size % 2 or points.size < 2 * fewest:
        raise ValueError(f"it needs x and y of at least {fewest} point(s)")
    if not np.abs(points).max() <= FARTHEST:
        raise ValueError(f"its coordinates must be numbers within ±{FARTHEST:,.0f}")
    return points.reshape(-1, 2)


def box_around(points: Doubles) -> Box:
    return Box(*points.min(axis=0).tolist(), *points.max(axis=0).tolist())
