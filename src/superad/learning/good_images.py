"""A first look at the good images: which can be used, and their sizes and depth."""

from dataclasses import dataclass

from superad.errors import DatasetError, ImageError
from superad.imaging.decoding import decode
from superad.imaging.depth import Depth, to_rgb
from superad.imaging.sources import ImageSources, Named, name_sources
from superad.support.arrays import Pixels, Shape
from superad.support.prefetch import ahead
from superad.support.progress import Progress, track


@dataclass(frozen=True)
class GoodImages:
    images: list[Named]
    shapes: list[Shape]
    depth: Depth | None
    notes: list[str]
    max_pixels: int

    def __len__(self) -> int:
        return len(self.images)

    def read(self, index: int) -> Pixels:
        return to_rgb(decode(self.images[index].source, self.max_pixels), self.depth)


def survey(
    sources: ImageSources, white_level: int | None, max_pixels: int, progress: Progress | None
) -> GoodImages:
    """A file that cannot be read is left out, with a note."""
    named, skipped = name_sources(sources)

    def glance(image: Named) -> tuple[Shape, int | None] | ImageError:
        """Its size, and its peak if that has to say where white is."""
        try:
            decoded = decode(image.source, max_pixels)
            peak = None if decoded.white else int(decoded.colour.max())
            to_rgb(decoded, Depth(65535, 0))
        except ImageError as error:
            return error
        return (decoded.colour.shape[0], decoded.colour.shape[1]), peak

    glances = list(zip(track(named, "Reading", progress), ahead(glance, named, 2), strict=True))
    peaks = [each[1] for _, each in glances if isinstance(each, tuple) and each[1] is not None]
    depth = Depth.settle(peaks, white_level)
    good = GoodImages([], [], depth, [], max_pixels)
    for image, result in glances:
        try:
            if isinstance(result, ImageError):
                raise result
            if depth and result[1] and not depth.white_level // 4 < result[1] <= depth.white_level:
                to_rgb(decode(image.source, max_pixels), depth)  # It may be of another depth.
        except ImageError as error:
            good.notes.append(f"Left out: {error}")
        else:
            good.images.append(image)
            good.shapes.append(result[0])
    if not good.images:
        raise DatasetError(f"None of the {len(named)} good images can be read. {good.notes[0]}")
    if skipped:
        good.notes.append(f"{skipped} file(s) skipped: not images.")
    return good
