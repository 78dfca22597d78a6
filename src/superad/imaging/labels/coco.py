"""COCO's JSON file for a whole set of images, with polygons, run lengths or boxes."""

from pathlib import Path

import msgspec
import numpy as np

from superad.imaging.labels.reading import reading
from superad.imaging.labels.shapes import (
    Annotation,
    Figure,
    Mark,
    Polygon,
    Runs,
    as_points,
    box_around,
)
from superad.support.arrays import Shape

# Seven characters hold 35 bits, which is more than the pixels of any image.
_LONGEST_NUMBER = 7


class _Image(msgspec.Struct):
    id: int | str
    file_name: str
    height: int | None = None
    width: int | None = None

    @property
    def shape(self) -> Shape | None:
        return (self.height, self.width) if self.height and self.width else None


class _Category(msgspec.Struct):
    id: int | str
    name: str


class _RunLengths(msgspec.Struct):
    counts: list[int] | str
    size: tuple[int, int]


class _Object(msgspec.Struct):
    image_id: int | str
    category_id: int | str | None = None
    segmentation: list[list[float] | float] | _RunLengths | None = None
    bbox: list[float] | None = None


class _File(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Object]
    categories: list[_Category] = []


def parse_coco(path: Path, text: str) -> list[Annotation]:
    file = msgspec.json.decode(text, type=_File, strict=False)
    images = {str(each.id): each for each in file.images}
    if len(images) < len(file.images):
        raise ValueError("two of its images have the same id")
    kinds = {str(each.id): each.name.strip() for each in file.categories}
    marks: dict[str, list[Mark]] = {key: [] for key in images}
    for number, each in enumerate(file.annotations, 1):
        with reading(path, f", annotation {number},"):
            if (image := images.get(str(each.image_id))) is None:
                raise ValueError(f"no image has the id {each.image_id!r}")
            kind = kinds.get(str(each.category_id), f"class {each.category_id}")
            marks[str(image.id)] += [Mark(kind, figure) for figure in _figures(each, image)]
    return [
        Annotation(path, tuple(marks[key]), image.shape, image.file_name)
        for key, image in images.items()
    ]


def _figures(labelled: _Object, image: _Image) -> list[Figure]:
    outlines = labelled.segmentation
    if isinstance(outlines, _RunLengths):
        return [_runs(outlines, image)]
    if outlines and isinstance(outlines[0], float):  # Some tools leave out the outer list.
        return [Polygon(as_points(outlines, 3))]
    if polygons := [Polygon(as_points(each, 2)) for each in outlines or [] if each]:
        return list(polygons)
    if len(labelled.bbox or []) != 4:
        raise ValueError("it has no segmentation, and no bbox of four numbers")
    return [box_around(as_points(labelled.bbox, 2).cumsum(axis=0))]


def _runs(encoded: _RunLengths, image: _Image) -> Runs:
    height, width = encoded.size
    image.height, image.width = image.shape or encoded.size
    if image.shape != encoded.size:
        raise ValueError(
            f"its mask is {width}x{height}, but its image {image.width}x{image.height}"
        )
    counts = encoded.counts
    lengths = decompress_runs(counts) if isinstance(counts, str) else counts
    if min(lengths, default=0) < 0 or sum(lengths) != height * width or height * width > 2**32:
        raise ValueError(f"its run lengths do not add up to a mask of {width}x{height}")
    return Runs(np.array(lengths, np.int64))


def decompress_runs(text: str) -> list[int]:
    """Each character holds five bits of a signed number, lowest first, and a bit for "more".

    From the fourth on, a number is the difference from the run before the last.
    """
    lengths: list[int] = []
    number = digits = 0
    for character in text:
        code = ord(character) - ord("0")
        if not 0 <= code < 64 or digits == _LONGEST_NUMBER:
            raise ValueError("its run lengths are not in COCO's compressed form")
        number, digits = number | (code & 31) << 5 * digits, digits + 1
        if not code & 32:
            number -= (code & 16) << 5 * digits - 4
            lengths.append(number + (lengths[-2] if len(lengths) > 2 else 0))
            number = digits = 0
    if digits:
        raise ValueError("its run lengths are cut off")
    return lengths
