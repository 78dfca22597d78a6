"""Places on the part itself, however it lay: 0 to 1 across and down the box that was found.

Where no part is located, the box is the whole frame.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike

from superad.detector import Detector
from superad.prediction import Prediction
from superad.station.schemas import Polygon
from superad.station.spoiling import good_sample
from superad.support.arrays import Floats, Pixels

PORTRAIT_SIDE = 640


def part_outline(detector: Detector, prediction: Prediction) -> Polygon | None:
    corners = detector.part_outline(prediction)
    return None if corners is None else as_polygon(corners)


def as_polygon(points: Floats) -> Polygon:
    return [(round(x, 1), round(y, 1)) for x, y in points.tolist()]


def place_on_part(
    point: ArrayLike, outline: Polygon | None, size: Sequence[int]
) -> tuple[float, float]:
    origin, across, down = _corners(outline, size)
    x, y = np.linalg.solve(np.stack([across - origin, down - origin], 1), point - origin)
    return round(float(x), 4), round(float(y), 4)


def portrait(detector: Detector) -> Pixels:
    """A good part that fills its box, for a map of such places."""
    image = good_sample(detector)
    outline = part_outline(detector, detector.judge(image, detector.measure(image)))
    corners = _corners(outline, image.shape[1::-1])
    sides = np.linalg.norm(corners[1:] - corners[0], axis=1)
    width, height = np.ceil(sides * min(1, PORTRAIT_SIDE / sides.max())).astype(int).tolist()
    move = cv2.getAffineTransform(corners, _corners(None, (width, height)))
    picture = cv2.warpAffine(image, move, (width, height), borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(picture, np.uint8)


def _corners(outline: Polygon | None, size: Sequence[int]) -> Floats:
    """The box's first corner and its two neighbours."""
    width, height = size
    corners = outline or [(0, 0), (width, 0), (width, height), (0, height)]
    return np.array([corners[0], corners[1], corners[3]], np.float32)
