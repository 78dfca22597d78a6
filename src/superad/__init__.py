"""Find defects in photographs of manufactured parts, from good parts alone."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from superad.errors import (
    DatasetError,
    EngineError,
    ImageError,
    LessonError,
    ModelFileError,
    OutputError,
    SettingsError,
    SuperADError,
)

if TYPE_CHECKING:
    from superad.detector import Detector
    from superad.evaluation.validation import Validation, evaluate
    from superad.prediction import Prediction, Predictions, Region

__all__ = [
    "DatasetError",
    "Detector",
    "EngineError",
    "ImageError",
    "LessonError",
    "ModelFileError",
    "OutputError",
    "Prediction",
    "Predictions",
    "Region",
    "SettingsError",
    "SuperADError",
    "Validation",
    "evaluate",
]
# Imported on first use, so that `superad --help` need not wait for NumPy and OpenCV.
_HOMES = {
    "Detector": "detector",
    "Prediction": "prediction",
    "Predictions": "prediction",
    "Region": "prediction",
    "Validation": "evaluation.validation",
    "evaluate": "evaluation.validation",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'superad' has no attribute {name!r}")
    return getattr(import_module(f"superad.{_HOMES[name]}"), name)
