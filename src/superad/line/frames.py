"""One picture of a part, as it comes from an upload, a watched folder or a camera."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from numpy.typing import NDArray

from superad.errors import SuperADError

Content: TypeAlias = bytes | NDArray[Any]
"""An image file, or grey or RGB samples."""


@dataclass(frozen=True)
class Frame:
    name: str
    read: Callable[[], Content]
    """Called when the frame's turn has come, so that waiting uploads need not be in memory."""
    bits: int = 8
    """How many bits of each sample a camera fills."""


class CameraError(SuperADError):
    """A camera gave no frame, or none that can be trusted."""


class FrameError(CameraError):
    """One frame is missing or spoiled, but the connection is as good as before."""
