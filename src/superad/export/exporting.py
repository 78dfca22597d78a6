"""One ONNX file that gives a model's verdicts, checked against predict before it is written."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from superad.detector import Detector
from superad.engines.interface import disagreement
from superad.errors import SettingsError, SuperADError
from superad.imaging.window import ABOVE, INVALID
from superad.inspection.sizes import size_mismatch
from superad.method.variation import moved
from superad.model.edits import Lesson
from superad.model.learned import Model
from superad.prediction import SCORE_REASONS
from superad.support.arrays import Shape
from superad.support.atomic import check_writable, write_file
from superad.support.progress import Progress, track

# ONNX Runtime reports to Microsoft unless this is set before it is first imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

LESSONS_COMPARED = 8
# An ONNX file holds at most 2 GB. Weights could go into a second file, but that could get lost.
LARGEST_FILE = 2**31 - 50_000_000
_REMEDY = "No file was written. Fit with --precision float32, which engines round more alike."


@dataclass(frozen=True)
class Exported:
    shape: Shape
    input_type: str
    samples: int
    largest_difference: float
    notes: list[str]


def export_onnx(
    detector: Detector, path: Path, shape: Shape | None = None, progress: Progress | None = None
) -> Exported:
    from superad.export.tracing import input_type, trace  # It imports ONNX Runtime.

    model, backbone = detector.model, detector.engine.backbone
    shape = shape or model.geometry.usual
    _refuse_what_cannot_export(model, shape, backbone.weights.stat().st_size)
    check_writable(path)
    content = trace(model, backbone, shape, model.threshold or 0)
    samples = [(name, _as_input(model, each)) for name, each in _samples(model, shape)]
    session = start_session(content)
    gaps = [_compare(detector, session, *each) for each in track(samples, "Checking", progress)]
    # A fault of the file shows on most samples. An unsteady term moves only a few.
    if np.median([gap for gap in gaps if gap is not None] or 0) > model.engine_margin:
        raise SuperADError(f"The export disagrees with predict on most samples. {_REMEDY}")
    largest = max(gap or 0 for gap in gaps)
    lessons = [each for each in model.lessons if each.picture.shape == shape]
    for lesson in track(lessons, "Checking the lessons", progress):
        _check_lesson(model, session, lesson)
    write_file(path, content)
    notes = ["--fill only shapes the mask, and is not in the file."] * bool(model.settings.fill)
    if model.geometry.smallest != model.geometry.largest:
        notes.append(f"The good images are {model.geometry.describe()}. The file takes one size.")
    if lessons:
        notes.append(f"Its verdict on each of {len(lessons)} lesson(s) is the one that was taught.")
    if others := len(model.lessons) - len(lessons):
        notes.append(f"{others} lesson(s) have another size, and were not checked in the file.")
    return Exported(shape, input_type(model).name, len(samples), largest, notes)


def _refuse_what_cannot_export(model: Model, shape: Shape, weight_bytes: int) -> None:
    needs = {
        "--min-area": (model.has_min_area, "connected regions"),
        "--foreground": (model.settings.foreground, "an eigenvector"),
    }
    for flag, (used, need) in needs.items():
        if used:
            raise SettingsError(
                f"{flag} changes verdicts and needs {need}, which ONNX lacks. Fit without it."
            )
    if model.threshold is None:
        raise SettingsError("The model has no threshold. Fit it on more than one good image.")
    if size := size_mismatch(model, shape):
        raise SettingsError(f"The frame {size}.")
    if weight_bytes + model.bank.vectors.nbytes > LARGEST_FILE:
        raise SettingsError("An ONNX file holds 2 GB. Fit with a smaller backbone or bank.")


def _samples(model: Model, shape: Shape) -> Iterator[tuple[str, NDArray[Any]]]:
    """The stored pictures at the frame's size, and some spoiled copies that should fail."""
    lessons = [each.picture for each in model.lessons[-LESSONS_COMPARED:]]
    pictures = [*lessons, *model.good_set.samples]
    # A picture that is in the bank scores its rounding errors alone. Moved, it is like a new part.
    step = float(math.ceil(model.geometry.layout(shape).cell / 3))
    shift = np.array([[1, 0, step], [0, 1, step]])
    images: dict[str, NDArray[Any]] = {
        f"a shifted copy of {x.name}": moved(np.asarray(cv2.resize(x.pixels(), shape[::-1])), shift)
        for x in pictures
    }
    good, radius = [*images.values()][-1], max(2, min(shape) // 16)
    centre = (shape[1] // 2, shape[0] // 2)
    images["a marked copy"] = cv2.circle(good.copy(), centre, radius, (220, 40, 40), -1)
    images["a dark copy"] = good // 8
    images["a blurred copy"] = cv2.blur(good, (radius, radius))
    if model.window:
        for name, colour in (("a value above the window", ABOVE), ("NaN", INVALID)):
            images[f"a copy with {name}"] = cv2.circle(good.copy(), centre, 1, colour, -1)
    yield from images.items()


def _as_input(model: Model, image: NDArray[Any]) -> NDArray[Any]:
    """From 8-bit pixels to what the camera gives."""
    from superad.export.tracing import input_type

    if model.window:
        return model.window.to_values(np.asarray(image, np.uint8)).astype(input_type(model))
    white = model.depth.white_level if model.depth else 255
    return np.asarray((image * (white / 255)).round(), input_type(model))


def _check_lesson(model: Model, session: Any, lesson: Lesson) -> None:
    image = _as_input(model, cv2.resize(lesson.picture.pixels(), lesson.picture.shape[::-1]))
    score, fail = (each.item() for each in session.run(["score", "fail"], {"image": image}))
    if fail != (lesson.label == "defect"):
        raise SuperADError(
            f"The export would {'reject' if fail else 'pass'} {lesson.picture.name}, against its "
            f"lesson: it scores {score:.4g} there. {'Raise' if fail else 'Lower'} the threshold "
            "past that, or teach the part again. No file was written."
        )


def start_session(content: bytes) -> Any:
    import onnxruntime

    return onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])


def _compare(detector: Detector, session: Any, name: str, image: NDArray[Any]) -> float | None:
    """None for a faulty frame, which fails whatever its score. That rests on chance matches."""
    expected, threshold = detector.predict(image), detector.threshold or 0
    score, fail = (each.item() for each in session.run(["score", "fail"], {"image": image}))
    is_scored = expected.reason in (None, *SCORE_REASONS)
    gap = disagreement(score, expected.score, threshold) if is_scored else None
    is_across = (score > threshold) != (expected.score > threshold)
    if not np.isfinite(score) or (fail == expected.passed and not is_across):
        raise SuperADError(
            f"The export disagrees with predict on {name}: score {score:.4g} and fail={fail}, "
            f"against {expected.score:.4g} and {expected.verdict}. {_REMEDY}"
        )
    return gap
