"""The pictures that a model keeps."""

import hashlib
from functools import cached_property
from typing import Self

import numpy as np
from msgspec.structs import astuple, replace

from superad.errors import ImageError
from superad.imaging.decoding import decode
from superad.imaging.depth import to_rgb
from superad.imaging.window import Window
from superad.support.arrays import Floats, Pixels
from superad.support.records import Content, Count, Record


class Picture(Record, frozen=True, weakref=True):
    """An image or a smaller copy of it, as a PNG, JPEG, WebP or TIFF file."""

    name: str
    shape: tuple[Count, Count]
    """The size of the image that it was made from."""
    content: Content
    placement: Floats | None = None
    """If it shows the looks at a located part: the values of that part's `Placement`."""
    window: Window | None = None
    """An edit's picture from a sensor holds its values as a TIFF file. This window reads them."""
    painted_by: Window | None = None
    """Formats up to 3 kept only the pixels that this window had made of those values."""

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()[:16]

    def pixels(self) -> Pixels:
        decoded = decode(bytes(self.content))
        if self.window and self.painted_by:
            values = self.painted_by.to_values(to_rgb(decoded, None))
            return np.asarray(self.window.to_pixels(values))
        return to_rgb(decoded, self.window)

    def check_values(self) -> None:
        """Refuse a picture that lacks values which its window would show. Any guess at them could
        make a lesson hold while the real part passes."""
        if not (self.window and (old := self.painted_by)):
            return
        values = old.to_values(to_rgb(decode(bytes(self.content)), None))
        lacks_low = self.window.low < old.low and (values < old.low).any()
        lacks_high = self.window.high > old.high and (values > old.high).any()
        if lacks_low or lacks_high:
            raise ImageError(
                f"{self.name} was kept without its values outside an earlier window. Teach its "
                f"original file again, or fit with --window {old.low!r} {old.high!r}."
            )

    def is_made_from(self, other: "Picture") -> bool:
        """Whether it is the other picture, or the pixels that a window had made of that one."""
        window = self.painted_by
        if window and other.window and window.sample_type == other.window.sample_type:
            return np.array_equal(self.through(window).pixels(), other.through(window).pixels())
        return self.digest == other.digest

    def through(self, window: Window | None) -> Self:
        """As a model with this window would have read it."""
        if (window is None) != (self.window is None):
            raise ImageError(f"{self.name} is from another kind of sensor.")
        if not (window and self.window) or astuple(window) == astuple(self.window):
            return self
        return replace(self, window=window)
