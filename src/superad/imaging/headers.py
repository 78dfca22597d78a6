"""What a file's first bytes say: its format and size, or why it cannot be read."""

import io
import struct
from types import SimpleNamespace
from typing import Any, BinaryIO

from PIL import BmpImagePlugin, PngImagePlugin, PpmImagePlugin, WebPImagePlugin

from superad.errors import ImageError

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
FORMATS = "PNG, JPEG, TIFF, BMP, WebP or PGM/PPM"
_STILL_BRANDS = (b"heic", b"heix", b"mif1", b"avif", b"crx ")
_VIDEO_SIGNATURES = (b"\x1aE\xdf\xa3", b"\0\0\x01\xba", b"FLV\x01", b"0&\xb2u")
_PNG_NOTES = (b"iCCP", b"zTXt", b"iTXt", b"tEXt")
_LARGEST_CHUNK = 4_000_000
_JPEG_FRAMES = {bytes([x]) for x in range(0xC0, 0xD0) if x not in (0xC4, 0xC8, 0xCC)}
_JPEG_BARE_MARKERS = {bytes([x]) for x in (0, 1, *range(0xD0, 0xDA))}  # They have no length.


def read_header(name: str, file: BinaryIO) -> Any:
    """A Pillow image whose pixels are not loaded, or its like, for any format but TIFF.

    The readers are called directly: Image.open has a lower, process-wide limit on pixels.
    """
    start = file.read(12)
    file.seek(0)
    if start.startswith(b"\x89PNG"):
        return PngImagePlugin.PngImageFile(io.BytesIO(_png_header(file)))
    if start.startswith(b"\xff\xd8\xff"):
        return _jpeg_header(name, file)
    if start.startswith(b"BM"):
        return BmpImagePlugin.BmpImageFile(file)
    if start.startswith(b"RIFF") and b"WEBP".startswith(start[8:]):
        return WebPImagePlugin.WebPImageFile(file)
    if b"P1" <= start[:2] <= b"P6":
        return PpmImagePlugin.PpmImageFile(file)
    is_mp4 = start[4:8] == b"ftyp" and start[8:] not in _STILL_BRANDS
    if is_mp4 or start[8:] == b"AVI " or start.startswith(_VIDEO_SIGNATURES):
        raise ImageError(f"{name} is a video, not an image. Save its frames as {FORMATS}.")
    raise ImageError(f"{name} is not a {FORMATS} image.")


def read_content(file: BinaryIO) -> bytes:
    """The whole file, as the decoder should see it."""
    file.seek(0)
    is_png = file.read(4) == b"\x89PNG"
    file.seek(0)
    return _png_header(file) + file.read() if is_png else file.read()


def _png_header(file: BinaryIO) -> bytes:
    """Read up to the pixels. Profiles and text are left out, since decoders refuse large ones."""
    kept = [file.read(8)]
    while len(start := file.read(8)) == 8:
        length, kind = struct.unpack(">I4s", start)
        if kind == b"IDAT":
            return b"".join([*kept, start])
        if kind in _PNG_NOTES or length > _LARGEST_CHUNK:
            file.seek(length + 4, io.SEEK_CUR)
        else:
            kept += [start, file.read(length + 4)]
    raise EOFError("it ends before its pixels")


def _jpeg_header(name: str, file: BinaryIO) -> SimpleNamespace:
    """Pillow's reader would apply that limit too, and does not know 12-bit files."""
    file.seek(2)
    while byte := file.read(1):
        if byte != b"\xff":  # Decoders skip stray bytes between segments.
            continue
        while (marker := file.read(1)) == b"\xff":
            pass
        if marker in _JPEG_FRAMES:
            _, bits, height, width = struct.unpack(">HBHH", file.read(7))
            if not 2 <= bits <= 16:
                raise ValueError("its header is not a JPEG file's")
            if bits != 8:
                raise ImageError(
                    f"{name} is a {bits}-bit JPEG, and only 8-bit ones are read. Save it as a "
                    "16-bit PNG or TIFF."
                )
            return SimpleNamespace(format="JPEG", mode="RGB", height=height, width=width)
        if marker not in _JPEG_BARE_MARKERS:
            file.seek(max(0, int.from_bytes(file.read(2)) - 2), io.SEEK_CUR)
    raise EOFError("it ends before its pixels")
