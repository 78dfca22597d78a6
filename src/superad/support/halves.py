"""Large arrays to and from 16-bit floats, which OpenCV converts many times as fast as NumPy."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from superad.support.arrays import Floats, Halves


def to_floats(vectors: NDArray[np.floating[Any]]) -> Floats:
    """Always a copy."""
    return _converted(vectors, np.float32, cv2.CV_32F)


def to_halves(vectors: NDArray[np.floating[Any]]) -> Halves:
    return _converted(vectors, np.float16, cv2.CV_16F)


def _converted(vectors: NDArray[Any], dtype: Any, depth: int) -> NDArray[Any]:
    result = np.empty(vectors.shape, dtype)
    if vectors.size:
        rows = (-1, vectors.shape[-1])
        cv2.add(vectors.reshape(rows), (0.0,), result.reshape(rows), dtype=depth)
    return result
