"""The pictures that a model keeps."""

import hashlib
from functools import cached_property
from typing import Self

from msgspec.structs import astuple, replace

from superad.errors import ImageError
from superad.imaging.decoding import decode
from superad.imaging.depth import to_rgb
from superad.imaging.drawing import encode_png
from superad.imaging.window import Window
from superad.support.arrays import Floats, Pixels
from superad.support.records import Content, Count, Record


class Picture(Record, frozen=True, weakref=True):
    """An image or a smaller copy of it, as a PNG, JPEG or WebP file."""

    name: str
    shape: tuple[Count, Count]
    """The size of the image that it was made from."""
    content: Content
    placement: Floats | None = None
    """If it shows the looks at a located part: the values of that part's `Placement`."""
    window: Window | None = None
    """For an edit's picture, the window through which a sensor's values became its pixels."""

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()[:16]

    def pixels(self) -> Pixels:
        return to_rgb(decode(bytes(self.content)), None)

    def through(self, window: Window | None) -> Self:
        """As a model with this window would have read it."""
        if (window is None) != (self.window is None):
            raise ImageError(f"{self.name} is from another kind of sensor.")
        if not (window and self.window) or astuple(window) == astuple(self.window):
            return self
        pixels = window.to_pixels(self.window.to_values(self.pixels()))
        return replace(self, content=Content(encode_png(pixels)), window=window)
