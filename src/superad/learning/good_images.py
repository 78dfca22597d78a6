"""A first look at the good images: which can be used, their sizes, and how to read their values."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeVar

from superad.errors import DatasetError, ImageError
from superad.imaging.decoding import Decoded, decode
from superad.imaging.depth import Depth, is_narrow, to_rgb
from superad.imaging.labels.selection import select_good
from superad.imaging.masks import scale_mask
from superad.imaging.sources import ImageSources, Named
from superad.imaging.window import Extent, Window, extent_of, stray_counts
from superad.settings import Settings
from superad.support.arrays import Mask, Pixels, Shape
from superad.support.prefetch import ahead
from superad.support.progress import Progress, track

Result = TypeVar("Result")


@dataclass(frozen=True)
class GoodImages:
    images: list[Named]
    shapes: list[Shape]
    depth: Depth | None
    window: Window | None
    notes: list[str]
    max_pixels: int

    def __len__(self) -> int:
        return len(self.images)

    def only(self, numbers: list[int]) -> "GoodImages":
        images, shapes = [self.images[i] for i in numbers], [self.shapes[i] for i in numbers]
        return replace(self, images=images, shapes=shapes)

    def read(self, index: int) -> Pixels:
        image = decode(self.images[index].source, self.max_pixels)
        return to_rgb(image, self.window or self.depth)


class Glance(NamedTuple):
    shape: Shape
    sample_type: str
    peak: int | None
    """The brightest value, if that has to say where white is."""
    extent: Extent | None
    """The range of values, if the image may need a window."""


def survey(
    sources: ImageSources,
    settings: Settings,
    roi: Mask | None,
    max_pixels: int,
    progress: Progress | None,
) -> GoodImages:
    """A file that cannot be read is left out, with a note."""
    selection = select_good(sources)
    named = selection.images
    left_out: dict[int, str] = {}

    def each(
        numbers: list[int], step: str, look: Callable[[Decoded, Mask | None], Result]
    ) -> Iterator[tuple[int, Result]]:
        def attempt(number: int) -> Result | ImageError:
            try:
                image = decode(named[number].source, max_pixels)
                return look(image, None if roi is None else scale_mask(roi, image.shape))
            except ImageError as error:
                return error

        results = ahead(attempt, numbers, 2)
        for number, result in zip(track(numbers, step, progress), results, strict=True):
            if isinstance(result, ImageError):
                left_out[number] = f"Left out: {result}"
            else:
                yield number, result
        if len(left_out) == len(named):
            raise DatasetError(f"None of the {len(named)} good images can be read. {left_out[0]}")

    everything = list(range(len(named)))
    glances = dict(each(everything, "Reading", partial(_glance, settings)))
    levels, notes = _settle(list(glances.values()), settings), []

    def check(image: Decoded, region: Mask | None) -> tuple[int, int]:
        return stray_counts(to_rgb(image, levels), region)

    doubtful = [number for number, glance in glances.items() if _is_doubtful(glance, levels)]
    counts = dict(each(doubtful, "Checking the values", check))
    window = levels.allowing(counts.values()) if isinstance(levels, Window) else None
    for number, (outside, invalid) in counts.items():
        if window and (outside > window.most_outside or invalid > window.most_invalid):
            left_out[number] = (
                f"Left out: {named[number].name} has {outside} pixels outside the window and "
                f"{invalid} without a measurement. Parts like it will fail."
            )
    notes += [left_out[number] for number in sorted(left_out)]
    notes += selection.notes
    kept = [number for number in glances if number not in left_out]
    images, shapes = [named[i] for i in kept], [glances[i].shape for i in kept]
    depth = levels if isinstance(levels, Depth) else None
    return GoodImages(images, shapes, depth, window, notes, max_pixels)


def _glance(settings: Settings, image: Decoded, roi: Mask | None) -> Glance:
    kind = image.colour.dtype.name
    peak = int(image.colour.max()) if kind == "uint16" and not image.white else None
    is_grey_16 = kind == "uint16" and image.colour.shape[2] == 1 and not settings.white_level
    may_need_window = settings.window or is_grey_16 or not image.is_picture
    return Glance(image.shape, kind, peak, extent_of(image, roi) if may_need_window else None)


def _settle(glances: list[Glance], settings: Settings) -> Depth | Window | None:
    """The most common sample type decides. Files of another are checked against the result."""
    kind = Counter(each.sample_type for each in glances).most_common(1)[0][0]
    alike = [each for each in glances if each.sample_type == kind]
    extents = [each.extent for each in alike if each.extent]
    if 2 * len(extents) > len(alike) and (
        settings.window or kind != "uint16" or is_narrow(extents)
    ):
        if settings.white_level:
            raise DatasetError(
                f"--white-level is for 16-bit files, but the good images hold {kind} samples. "
                "Use --window LOW HIGH."
            )
        window = Window.settle(extents, kind, settings.window)
        if all(each.high < window.low or each.low > window.high for each in extents):
            raise DatasetError(
                f"The good images hold values from {extents[0].low:g} to {extents[0].high:g}, "
                f"which is outside --window {window.low:g} {window.high:g}."
            )
        return window
    peaks = [each.peak for each in glances if each.peak is not None]
    return Depth.settle(peaks, settings.white_level)


def _is_doubtful(glance: Glance, levels: Depth | Window | None) -> bool:
    """Whether the image has to be read again to know that it suits the settled levels."""
    if isinstance(levels, Window) or glance.sample_type not in ("uint8", "uint16"):
        return True
    if levels is None or not glance.peak:
        return False
    return not levels.white_level // 4 < glance.peak <= levels.white_level
