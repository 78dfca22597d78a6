"""What is stored of an inspected image, and the overlay that is drawn from it on request."""

from typing import NamedTuple

import cv2
import numpy as np

from superad.detector import Detector
from superad.errors import ImageError
from superad.imaging import drawing
from superad.imaging.decoding import Decoded, decode
from superad.imaging.depth import Depth, to_rgb
from superad.imaging.masks import read_mask
from superad.inspection.explain import CROP_SIDE, explain
from superad.line.frames import Content
from superad.model.learned import Model
from superad.prediction import SCORE_REASONS, Prediction
from superad.support.arrays import Pixels

HEAT_SIDE = 256
OVERLAY_SIDE = 4096
EXPLAINED_REGIONS = 6


class Pictures(NamedTuple):
    original: bytes
    """The file as it came, or a camera's samples as a PNG."""
    heat: bytes
    """A small grey PNG of the anomaly map, in hundredths of the threshold."""
    mask: bytes
    why: bytes | None
    """Each of the highest regions beside its nearest good patch, one below the other."""


def pictures_of(content: Content, prediction: Prediction, detector: Detector) -> Pictures:
    height, width = prediction.anomaly_map.shape
    scale = min(1, HEAT_SIDE / (height * width) ** 0.5)
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    small = cv2.resize(prediction.anomaly_map, size) / (prediction.threshold or 1)
    heat = drawing.encode_png(np.atleast_3d((100 * small).clip(0, 255).round().astype(np.uint8)))
    regions = prediction.regions[:EXPLAINED_REGIONS] if prediction.reason in SCORE_REASONS else ()
    why = drawing.encode_jpeg(explain(detector.scorer, prediction, regions)) if regions else None
    return Pictures(as_file(content), heat, drawing.encode_mask(prediction.mask), why)


def as_file(content: Content) -> bytes:
    return content if isinstance(content, bytes) else drawing.encode_png(np.atleast_3d(content))


def explanation(pictures: Pictures, region: int) -> bytes | None:
    if not pictures.why:
        return None
    pair = decode(pictures.why).colour[region * CROP_SIDE : (region + 1) * CROP_SIDE]
    return drawing.encode_jpeg(pair) if len(pair) else None


def for_the_eye(image: Decoded) -> Pixels:
    """An image that no model has to read. Measurements are stretched to their own range."""
    if image.is_picture:
        peaks = [] if image.white else [int(image.colour.max())]
        return to_rgb(image, Depth.settle(peaks, None))
    values = np.nan_to_num(image.colour.astype(np.float32), posinf=0, neginf=0)
    grey = (values - values.min()) * (255 / (np.ptp(values) or 1))
    return np.broadcast_to(grey, (*image.shape, 3)).astype(np.uint8)


def draw_overlay(
    pictures: Pictures, model: Model | None, max_pixels: int, heat: bool, outline: bool, side: int
) -> bytes:
    """Without the model that judged it, a deep image may come out in other greys."""
    decoded = decode(pictures.original, max_pixels)
    try:
        image = to_rgb(decoded, (model.window or model.depth) if model else None)
    except ImageError:
        image = for_the_eye(decoded)
    image = drawing.shrink(image, side)
    if heat:
        image = drawing.with_heat(
            image, decode(pictures.heat).colour[..., 0].astype(np.float32), 100
        )
    if outline:
        mask = read_mask(pictures.mask, max_pixels)
        image = drawing.with_outline(image, mask, drawing.MASK_OUTLINE)
    return drawing.encode_jpeg(image)


def media_type(original: bytes) -> str:
    """Only the kinds that every browser shows are named."""
    kinds = {b"\x89PN": "image/png", b"\xff\xd8\xff": "image/jpeg"}
    return kinds.get(original[:3], "application/octet-stream")
