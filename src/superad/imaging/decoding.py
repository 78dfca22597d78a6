"""From a file, bytes, a Pillow image or an array to upright samples at their own depth."""

import io
import os
import struct
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from superad.errors import ImageError
from superad.imaging.headers import TIFF_SIGNATURES, read_content, read_header
from superad.support.arrays import Floats, Shape
from superad.support.memory import is_out_of_memory

ImageSource: TypeAlias = str | os.PathLike[str] | bytes | Image.Image | NDArray[Any]

MAX_PIXELS = 250_000_000


@dataclass(frozen=True)
class Decoded:
    """Upright samples, before they are brought to 8 bits."""

    name: str
    colour: NDArray[Any]
    """(height, width, 1 or 3) integers or floats; three channels are RGB."""
    alpha: NDArray[Any] | None
    white: int | None
    """The value of white. None for 16-bit samples, which may use any number of their bits."""
    is_jpeg: bool = False
    palette_start: tuple[int, ...] | None = None
    """The colour of index 0, if the file has a palette."""

    @property
    def shape(self) -> Shape:
        return self.colour.shape[0], self.colour.shape[1]

    @property
    def is_picture(self) -> bool:
        """Whether 0 is black. Floats, signed and 32-bit samples are measurements in any unit."""
        return self.colour.dtype in (np.uint8, np.uint16)

    @property
    def opacity(self) -> Floats | None:
        """(height, width), from 0 to 1. None if the image has no transparency."""
        # An alpha channel that is the same everywhere is padding, as frame grabbers write it.
        if self.alpha is None or self.alpha.min() == self.alpha.max():
            return None
        opaque = 1 if self.alpha.dtype.kind == "f" else self.white or self.alpha.max()
        return np.asarray(self.alpha / np.float32(opaque), np.float32)


def source_name(source: object) -> str:
    """What messages call an image."""
    if isinstance(source, str | os.PathLike):
        return str(os.fspath(source))
    return "The array" if isinstance(source, np.ndarray) else "The image"


def decode(source: ImageSource | Decoded | ImageError, max_pixels: int = MAX_PIXELS) -> Decoded:
    """Read any supported source, or raise an ImageError that names it and the cause.

    It also takes the outcome of an earlier call, for a source that had to be read at once.
    """
    if isinstance(source, ImageError):
        raise source
    if isinstance(source, Decoded):
        _check_size(source.name, *source.shape, max_pixels)
        return source
    name = source_name(source)
    try:
        if isinstance(source, np.ndarray):
            return _from_array(name, source, max_pixels)
        if isinstance(source, Image.Image):
            return _from_pillow(name, source, max_pixels)
        if isinstance(source, bytes | bytearray | memoryview):
            return _from_file(name, io.BytesIO(source), max_pixels)
        if isinstance(source, str | os.PathLike):
            with _open(Path(source)) as file:
                return _from_file(name, file, max_pixels)
    except ImageError:
        raise
    except Exception as error:  # Decoders raise all kinds of errors on damaged files.
        if is_out_of_memory(error):
            raise out_of_memory(name) from error
        if isinstance(error, Image.DecompressionBombError):  # Only WebP's reader raises it.
            raise ImageError(f"{name} is too large for a WebP file. Save it as PNG.") from error
        if isinstance(error, ImportError):  # tifffile loads a codec only when a file needs it.
            raise ImageError(
                f"{name} needs a decoder that is missing here ({error}). Install imagecodecs "
                "again, or save the image as PNG."
            ) from error
        raise _damaged(name, str(error).strip().rstrip(".") or type(error).__name__) from error
    raise ImageError(
        f"Expected a path, bytes, a Pillow image or a NumPy array, got {type(source).__name__}."
    )


def out_of_memory(name: str) -> ImageError:
    return ImageError(
        f"This machine ran out of memory on {name}. Close other programs, or use smaller images."
    )


def _open(path: Path) -> BinaryIO:
    try:
        if path.exists() and not path.is_file():  # Opening a pipe would wait for ever.
            raise ImageError(f"{path} is a folder or a device, not an image file.")
        return path.open("rb")
    except OSError as error:
        raise ImageError(f"{path} cannot be opened: {error.strerror}.") from error


def _damaged(name: str, detail: str) -> ImageError:
    return ImageError(
        f"{name} is cut off or damaged ({detail}). If a camera is still writing it, try again."
    )


def _check_size(name: str, height: int, width: int, max_pixels: int) -> None:
    if height * width == 0:
        raise ImageError(f"{name} has no pixels.")
    if height * width > max_pixels:
        raise ImageError(
            f"{name} is {width}x{height}, which is more than the limit of {max_pixels / 1e6:g} "
            "megapixels. Raise --max-megapixels if this machine has the memory."
        )


def _check_single(name: str, pages: int) -> None:
    if pages > 1:
        raise ImageError(f"{name} holds {pages} pages or frames. Save each as a file of its own.")


def _check_type(name: str, dtype: np.dtype[Any] | None) -> None:
    if dtype is None or not (dtype.kind == "f" or (dtype.kind in "ui" and dtype.itemsize <= 4)):
        raise ImageError(
            f"{name} holds {dtype} samples. Expected floats, or integers of 8, 16 or 32 bits."
        )


def _from_array(name: str, array: NDArray[Any], max_pixels: int) -> Decoded:
    if array.ndim != 2 and (array.ndim != 3 or array.shape[2] not in (1, 3)):
        raise ImageError(
            f"{name} has shape {array.shape}. Expected (height, width), (height, width, 1) or "
            "(height, width, 3) in RGB order."
        )
    _check_type(name, array.dtype)
    _check_size(name, array.shape[0], array.shape[1], max_pixels)
    return _assemble(name, array)


def _from_pillow(name: str, image: Image.Image, max_pixels: int) -> Decoded:
    _check_size(name, image.height, image.width, max_pixels)
    if image.mode == "I":  # Pillow widens some 16-bit files to this mode.
        samples = np.asarray(image)
        if samples.min() >= 0 and samples.max() <= 65535:
            samples = samples.astype(np.uint16)
    elif image.mode == "F" or image.mode.startswith("I;16"):
        samples = np.asarray(image)
    else:
        samples = np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))
    # Read after the pixels: Pillow turns a TIFF upright as it loads, and then drops the tag.
    upright = _assemble(name, samples, image.getexif().get(ExifTags.Base.Orientation))
    return replace(upright, palette_start=_palette_start(image))


def _from_file(name: str, file: BinaryIO, max_pixels: int) -> Decoded:
    start = file.read(4)
    file.seek(0)
    if not start:
        raise ImageError(f"{name} is empty. If a camera is still writing it, try again.")
    if start in TIFF_SIGNATURES:
        return _from_tiff(name, file, max_pixels)
    header = read_header(name, file)
    _check_size(name, header.height, header.width, max_pixels)
    _check_single(name, getattr(header, "n_frames", 1))
    # OpenCV decodes, because Pillow cuts 16-bit colour to its upper byte.
    content = np.frombuffer(read_content(file), np.uint8)
    samples, kinds, blocks = cv2.imdecodeWithMetadata(content, cv2.IMREAD_UNCHANGED)
    if samples is None:
        raise _damaged(name, f"its {header.format} data cannot be decoded")
    if samples.ndim == 3 and samples.shape[2] >= 3:
        to_rgb = cv2.COLOR_BGR2RGB if samples.shape[2] == 3 else cv2.COLOR_BGRA2RGBA
        cv2.cvtColor(samples, to_rgb, dst=samples)
    exif = dict(zip(kinds, blocks, strict=True)).get(cv2.IMAGE_METADATA_EXIF)
    orientation = None if exif is None else _exif_orientation(np.asarray(exif).tobytes())
    white = _netpbm_white(header) if header.format == "PPM" else None
    image = _assemble(name, samples, orientation, white, header.format == "JPEG")
    return replace(image, palette_start=_palette_start(header))


def _palette_start(image: Image.Image) -> tuple[int, ...] | None:
    if image.mode != "P" or image.palette is None:
        return None
    order, colours = image.palette.getdata()
    return tuple(colours[:3])[:: -1 if order.startswith("BGR") else 1]


def _exif_orientation(block: bytes) -> int | None:
    exif = Image.Exif()
    try:
        exif.load(block)
    except (SyntaxError, struct.error):  # Viewers show such a picture as it is stored.
        return None
    return exif.get(ExifTags.Base.Orientation)


def _netpbm_white(header: Any) -> int | None:
    """The maximum that a PGM or PPM file declares, where OpenCV has not scaled by it."""
    codec, _, _, arguments = header.tile[0]
    if not isinstance(arguments, tuple) or arguments[-1] == 65535:
        return None
    return int(arguments[-1]) if codec == "ppm" or arguments[-1] > 255 else None


def _from_tiff(name: str, file: BinaryIO, max_pixels: int) -> Decoded:
    import tifffile

    with tifffile.TiffFile(file) as tiff:
        page = _full_size_page(name, tiff)
        _check_size(name, page.imagelength, page.imagewidth, max_pixels)
        if page.compression not in tifffile.TIFF.DECOMPRESSORS:
            raise ImageError(
                f"{name} is compressed as {getattr(page.compression, 'name', page.compression)}, "
                "and there is no decoder for that here. Save it uncompressed, or as PNG."
            )
        if page.dtype != bool:
            _check_type(name, page.dtype)
        kind = tifffile.PHOTOMETRIC(page.photometric).name
        if kind == "YCBCR" and page.compression == tifffile.COMPRESSION.JPEG:
            kind = "RGB"  # The JPEG decoder converts it.
        channels = {"MINISBLACK": (1, 2), "MINISWHITE": (1,), "PALETTE": (1,), "RGB": (3, 4)}
        if page.samplesperpixel not in channels.get(kind, ()):
            raise ImageError(
                f"{name} holds {page.samplesperpixel} channels of {kind}. Save it as grey or RGB."
            )
        # tifffile fills a strip that was never written with zeros.
        ends = np.add(page.dataoffsets, page.databytecounts)
        if min(page.databytecounts) == 0 or ends.max() > tiff.filehandle.size:
            raise _damaged(name, "some of its rows are missing")
        samples = page.asarray()
        samples = np.moveaxis(samples, 0, -1) if page.axes == "SYX" else samples
        samples = samples.astype(np.uint8) if samples.dtype == bool else samples
        white, palette_start = 2**page.bitspersample - 1, None
        if kind == "MINISWHITE":
            samples = white - samples if samples.dtype.kind == "u" else -samples.astype(float)
        if kind == "PALETTE" and page.colormap is not None:
            palette = page.colormap >> 8 if page.colormap.max() > 255 else page.colormap
            samples, white = palette.T.astype(np.uint8)[samples], 255
            palette_start = tuple(palette[:, 0].tolist())
        if page.extrasamples == (tifffile.EXTRASAMPLE.UNSPECIFIED,):
            samples = samples[..., :-1]  # It may hold anything, so it is no transparency.
        elif page.extrasamples == (tifffile.EXTRASAMPLE.ASSOCALPHA,):
            _divide_by_alpha(samples, white)
        tag = ExifTags.Base.Orientation
        orientation = page.tags.valueof(tag) or tiff.pages.first.tags.valueof(tag)
    image = _assemble(
        name, samples, orientation, white if white < 65535 and samples.dtype.kind == "u" else None
    )
    return replace(image, palette_start=palette_start)


def _full_size_page(name: str, tiff: Any) -> Any:
    """A thumbnail may come first, and may hold the image as a page below it."""
    pages = [each.aspage() for each in tiff.pages]
    if not pages:
        raise _damaged(name, "it has no page")
    if pages[0].is_reduced:
        pages += [each.aspage() for each in pages[0].pages or ()]
    if not (full_size := [each for each in pages if not each.is_reduced]):
        raise _damaged(name, "it holds only a thumbnail")
    _check_single(name, max(len(full_size), full_size[0].imagedepth))
    return full_size[0]


def _divide_by_alpha(samples: NDArray[Any], white: int) -> None:
    """Undo premultiplied alpha in place, since the background is blended in later."""
    opaque = 1 if samples.dtype.kind == "f" else white
    edge = (samples[..., -1] > 0) & (samples[..., -1] < opaque)
    colour = samples[edge][:, :-1] * (opaque / samples[edge][:, -1:])
    samples[edge, :-1] = colour if opaque == 1 else colour.round().clip(0, opaque)


def _assemble(
    name: str,
    samples: NDArray[Any],
    orientation: int | None = None,
    white: int | None = None,
    is_jpeg: bool = False,
) -> Decoded:
    samples = np.atleast_3d(samples).astype(samples.dtype.newbyteorder("="), copy=False)
    if orientation in (5, 6, 7, 8):
        samples = samples.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        samples = samples[:, ::-1]
    if orientation in (3, 4, 7, 8):
        samples = samples[::-1]
    if white is None and samples.dtype == np.uint8:
        white = 255
    if samples.shape[2] in (2, 4):
        return Decoded(name, samples[..., :-1], samples[..., -1], white, is_jpeg)
    return Decoded(name, samples, None, white, is_jpeg)
