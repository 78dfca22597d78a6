"""What is stored of an inspected image, and the overlay that is drawn from it on request."""

from typing import NamedTuple

import cv2
import numpy as np

from superad.detector import Detector
from superad.imaging import drawing
from superad.imaging.decoding import decode
from superad.imaging.masks import read_mask
from superad.line.frames import Content
from superad.prediction import Prediction

HEAT_SIDE = 256
OVERLAY_SIDE = 4096


class Pictures(NamedTuple):
    original: bytes
    """The file as it came, or a camera's samples as a PNG."""
    heat: bytes
    """A small grey PNG of the anomaly map, in hundredths of the threshold."""
    mask: bytes
    why: bytes | None


def pictures_of(content: Content, prediction: Prediction, detector: Detector) -> Pictures:
    height, width = prediction.anomaly_map.shape
    scale = min(1, HEAT_SIDE / (height * width) ** 0.5)
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    small = cv2.resize(prediction.anomaly_map, size) / (prediction.threshold or 1)
    heat = drawing.encode_png(np.atleast_3d((100 * small).clip(0, 255).round().astype(np.uint8)))
    explained = prediction.reason == "defect"
    why = drawing.encode_jpeg(detector.explain(prediction)) if explained else None
    original = content if isinstance(content, bytes) else drawing.encode_png(np.atleast_3d(content))
    return Pictures(original, heat, drawing.encode_mask(prediction.mask), why)


def draw_overlay(pictures: Pictures, detector: Detector, heat: bool, outline: bool) -> bytes:
    image = drawing.shrink(detector.read(pictures.original), OVERLAY_SIDE)
    if heat:
        image = drawing.with_heat(
            image, decode(pictures.heat).colour[..., 0].astype(np.float32), 100
        )
    if outline:
        mask = read_mask(pictures.mask, detector.runtime.max_pixels)
        image = drawing.with_outline(image, mask, drawing.MASK_OUTLINE)
    return drawing.encode_jpeg(image)


def media_type(original: bytes) -> str:
    """Only the kinds that every browser shows are named."""
    kinds = {b"\x89PN": "image/png", b"\xff\xd8\xff": "image/jpeg"}
    return kinds.get(original[:3], "application/octet-stream")
