"""Judge one view of a part. Whatever goes wrong, the result is an entry and never a pass."""

import logging
import zlib
from concurrent.futures import Future
from dataclasses import dataclass

import cv2
import numpy as np

from superad.detector import Detector
from superad.errors import ImageError
from superad.line.frames import CameraError, Content, Frame
from superad.prediction import Prediction
from superad.station.entries import ViewEntry
from superad.station.parts import NotInspected, Part
from superad.station.places import part_outline

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evidence:
    """What the pictures are made from."""

    content: Content
    prediction: Prediction
    checksum: int
    """Of the pixels, because a frozen camera may still put a new time in each file."""


@dataclass(frozen=True)
class Finding:
    entry: ViewEntry
    evidence: Evidence | None = None


def examine(part: Part, view: str, arrival: Future[Frame]) -> Finding:
    try:
        frame = arrival.result()
    except NotInspected as error:
        return Finding(part.view_entry(view, error.image).as_error(error.cause, str(error)))
    except CameraError as error:
        return Finding(part.view_entry(view).as_error("camera", str(error)))
    detector, unjudged = part.setup.models[view].detector, part.view_entry(view, frame.name)
    try:
        content = _at_the_models_depth(frame, detector)
        found = detector.predict(content)
        result = found.to_dict() | {"size": found.image.shape[1::-1]}
        result["part_outline"] = part_outline(detector, found)
        # Under a least area this takes a search, which no verdict should wait for.
        if not detector.model.has_min_area:
            result["passes_from"] = detector.passes_from(found)
        checksum = zlib.crc32(np.ascontiguousarray(found.image).data)
    except ImageError as error:
        return Finding(unjudged.as_error("unreadable", str(error)))
    except Exception as error:  # A device or the memory can fail in any way.
        _log.exception("The inspection of %r failed.", frame.name)
        return Finding(unjudged.as_error("engine", f"The inspection failed: {error!r}."))
    measured = {"brightness": found.brightness, "sharpness": found.sharpness}
    entry = part.view_entry(view, frame.name, result=result, **measured)
    return Finding(entry, Evidence(content, found, checksum))


def _at_the_models_depth(frame: Frame, detector: Detector) -> Content:
    """A camera's deep samples, as they were in the files that the model was fitted on."""
    content, model = frame.read(), detector.model
    if isinstance(content, bytes) or frame.bits == 8 or model.window:
        return content
    if model.depth is None:
        return cv2.convertScaleAbs(content, alpha=255 / (2**frame.bits - 1))
    # Many cameras' viewers save 10 or 12 bits at the top of the 16.
    return content << (16 - frame.bits) if model.depth.white_level == 2**16 - 1 else content
