"""Thermal, X-ray and height images: one fixed range of values is spread over the grey levels.

Nothing is clipped. A value outside the window, and a pixel without a measurement, each get a pure
colour that no other pixel can have. These stray pixels fail a part if it has more of them than the
good images had. The methods on tensors are traced by `export`.
"""

import io
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from superad.errors import DatasetError, ImageError
from superad.imaging.decoding import Decoded
from superad.support.arrays import Mask, Pixels, Tensor
from superad.support.records import Positive, Record, require

# Green tells the kinds apart: it is 0 outside the window, and 255 without a measurement.
ABOVE, BELOW, INVALID = (255, 0, 0), (0, 0, 255), (0, 255, 0)
DARKEST, BRIGHTEST = 1, 254
HEADROOM = 0.25
"""The window reaches this share of the good images' range beyond each end of it, for drift."""
# Up to this share of the good images may be wrong without raising the allowance for stray pixels.
DISTRUSTED = 0.1


class Extent(NamedTuple):
    """The values that one good image holds, apart from lone stuck pixels."""

    low: float
    high: float
    levels: int
    """How many different values lie between the two."""
    no_data: float | None
    """A lone value far from all others, such as 0 or -9999, as sensors write for no measurement."""


class Window(Record, frozen=True):
    low: float
    high: float
    sample_type: str
    """NumPy's name for the good images' samples."""
    no_data: float | None = None
    """A value that means the same as NaN."""
    most_outside: int = 0
    most_invalid: int = 0
    """How many stray pixels of each kind a good part may have."""
    stray_score: Positive = 2.0
    """The score of a part that has more. No cosine distance is larger."""

    def __post_init__(self) -> None:
        require(-np.inf < self.low < self.high < np.inf, "Expected a window from low to high")

    @classmethod
    def settle(
        cls, extents: Sequence[Extent], sample_type: str, given: tuple[float, float] | None
    ) -> "Window":
        """The window that the user gave, or one around the values of the good images."""
        codes = [each.no_data for each in extents if each.no_data is not None]
        no_data = max(set(codes), key=codes.count) if codes else None
        # A code comes back exactly. A value that only one image has is that image's defect.
        if no_data is not None and codes.count(no_data) < min(2, len(extents)):
            no_data = None
        if given:
            is_inside = no_data is not None and given[0] <= no_data <= given[1]
            return cls(*given, sample_type, None if is_inside else no_data)
        low, high = common_range(extents)
        if low == high:
            raise DatasetError(
                f"The good images hold only the value {low:g}, so they show no range of values. "
                "Give --window LOW HIGH."
            )
        room = HEADROOM * (high - low)
        return cls(low - room, high + room, sample_type, no_data)

    def allowing(self, counts: Iterable[tuple[int, int]]) -> "Window":
        """With an allowance for stray pixels, from each good image's `stray_counts`.

        Stuck pixels give every image the same count, and so leave no room for even one more.
        """
        table = np.array(list(counts))
        usual = np.quantile(table, 1 - DISTRUSTED, axis=0, method="higher")
        outside, invalid = (2 * usual - table.min(axis=0)).tolist()
        return replace(self, most_outside=outside, most_invalid=invalid)

    def read(self, image: Decoded) -> Pixels:
        values, kind = _measurements(image), image.colour.dtype.name
        with np.errstate(over="ignore", invalid="ignore"):
            pixels: Pixels = np.ascontiguousarray(self.to_pixels(values))
        # An 8-bit copy of a sensor's image has been stretched in a way that nobody recorded.
        if kind != self.sample_type and (kind == "uint8" or _strays(pixels)[0].mean() > 0.5):
            raise ImageError(
                f"{image.name} holds {kind} samples, but the good images hold {self.sample_type} "
                f"samples within {self.low:g} to {self.high:g}. Save it as they were saved."
            )
        return pixels

    def to_pixels(self, values: Tensor) -> Tensor:
        """From (height, width, 1 or 3) floats to a uint8 RGB image."""
        xp = values.__array_namespace__()
        invalid = xp.isnan(values)
        if self.no_data is not None:
            invalid = invalid | (values == self.no_data)
        share = xp.where(invalid, 0.0, (values - self.low) / (self.high - self.low))
        pixels = xp.round(DARKEST + (BRIGHTEST - DARKEST) * xp.clip(share, 0.0, 1.0))
        for stray, colour in ((invalid, INVALID), (share < 0, BELOW), (share > 1, ABOVE)):
            paint = xp.asarray(np.array(colour, np.float32))
            pixels = xp.where(xp.any(stray, axis=2, keepdims=True), paint, pixels)
        return xp.astype(pixels, xp.uint8)

    def to_values(self, pixels: Pixels) -> NDArray[np.float64]:
        """Values that `to_pixels` turns into this picture."""
        share = ((pixels - np.float64(DARKEST)) / (BRIGHTEST - DARKEST)).clip(1e-3, 1 - 1e-3)
        for colour, stray in ((INVALID, np.nan), (BELOW, -1), (ABOVE, 2)):
            share[(pixels == colour).all(axis=2)] = stray
        return np.asarray(self.low + (self.high - self.low) * share, np.float64)

    def excess_strays(self, pixels: Tensor, roi: Mask | None) -> Tensor:
        """(height, width): the stray pixels of each kind that this image has too many of."""
        xp = pixels.__array_namespace__()
        outside, invalid = _strays(pixels, roi)
        return (outside & (xp.count_nonzero(outside) > self.most_outside)) | (
            invalid & (xp.count_nonzero(invalid) > self.most_invalid)
        )

    def describe(self) -> str:
        code = "NaN" if self.no_data is None else f"NaN or {self.no_data:g}"
        return (
            f"The {self.sample_type} values are read in the window {self.low:g} to {self.high:g}. "
            f"A part fails with more than {self.most_outside} pixels outside it, or more than "
            f"{self.most_invalid} without a measurement ({code}). --window changes the window."
        )


def encode_values(image: Decoded) -> bytes:
    """A TIFF file that every window reads as it reads this image."""
    import tifffile

    values, file = image.colour if image.opacity is None else _measurements(image), io.BytesIO()
    is_grey = values.shape[2] == 1
    options: dict[str, Any] = {"photometric": "minisblack" if is_grey else "rgb"}
    tifffile.imwrite(file, values[..., 0] if is_grey else values, compression="zlib", **options)
    return file.getvalue()


def stray_counts(pixels: Pixels, roi: Mask | None) -> tuple[int, int]:
    """How many pixels lie outside the window, and how many have no measurement."""
    outside, invalid = _strays(pixels, roi)
    return int(outside.sum()), int(invalid.sum())


def extent_of(image: Decoded, roi: Mask | None) -> Extent:
    values = _measurements(image)
    valid = np.isfinite(values) if roi is None else np.isfinite(values) & roi[..., None]
    distinct = np.unique(values[valid]).astype(np.float64)
    if not len(distinct):
        raise ImageError(f"{image.name} holds no measurement: every value is NaN or infinite.")
    middle = np.median(values[valid])
    low, high = _range_without_specks(values, valid, middle)
    inner = distinct[(low < distinct) & (distinct < high)]
    no_data = None
    if len(inner) > 1 and max(inner[0] - low, high - inner[-1]) > 2 * (inner[-1] - inner[0]):
        no_data = low if inner[0] - low > high - inner[-1] else high
        valid &= values != no_data
        low, high = _range_without_specks(values, valid, np.median(values[valid]))
    return Extent(low, high, len(inner), no_data)


def common_range(extents: Sequence[Extent]) -> tuple[float, float]:
    """The range of all the good images, but for any that reaches far beyond the others."""
    lows, highs = np.array([(each.low, each.high) for each in extents]).T
    low = np.quantile(lows, 0.25, method="lower")
    high = np.quantile(highs, 0.75, method="higher")
    span = high - low
    return float(lows[lows >= low - span].min()), float(highs[highs <= high + span].max())


def _range_without_specks(values: NDArray[Any], valid: Mask, middle: float) -> tuple[float, float]:
    """A median filter removes stuck pixels. It is for float32, so it gets differences."""
    differences = np.where(valid, values - middle, 0).astype(np.float32)
    smooth = np.atleast_3d(cv2.medianBlur(differences, 3))
    low, high = smooth.min(), smooth.max()
    # Noise and thin features reach somewhat further than the filtered image, and belong to it.
    near = valid & (differences >= low - (high - low)) & (differences <= high + (high - low))
    kept = values[near if near.any() else valid]
    return float(kept.min()), float(kept.max())


def _measurements(image: Decoded) -> NDArray[Any]:
    """The samples as floats that lose none of their digits. A transparent pixel is NaN."""
    values = image.colour.astype(np.result_type(image.colour, np.float32), copy=False)
    if (opacity := image.opacity) is not None:
        values = np.where(opacity[..., None] > 0, values, np.nan)
    return values


def _strays(pixels: Tensor, roi: Mask | None = None) -> tuple[Tensor, Tensor]:
    xp, green = pixels.__array_namespace__(), pixels[:, :, 1]
    outside, invalid = green == ABOVE[1], green == INVALID[1]
    if roi is None:
        return outside, invalid
    return outside & xp.asarray(roi), invalid & xp.asarray(roi)
