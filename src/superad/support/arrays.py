"""Names for the array types that cross module borders. Shapes are (height, width) first."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Pixels: TypeAlias = NDArray[np.uint8]
Halves: TypeAlias = NDArray[np.float16]
Floats: TypeAlias = NDArray[np.float32]
Doubles: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
Shape: TypeAlias = tuple[int, int]

Tensor: TypeAlias = Any
"""A NumPy array in `predict`, and a symbolic ndonnx array in `export`.

Code that takes one keeps to the Python array API and to `method.ops`, and never branches on its
values, so that the same lines serve both.
"""
