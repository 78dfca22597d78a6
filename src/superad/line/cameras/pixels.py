"""From GenICam's pixel formats to grey or RGB samples."""

import re
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from superad.line.frames import CameraError, Frame

_FORMAT = re.compile(r"(Mono|Bayer(?:RG|GR|GB|BG)|RGBa?|BGRa?)(8|10|12|14|16)(p|Packed)?")
# GenICam names a mosaic by its first two pixels. OpenCV's two-letter names start one row further
# down and one column across, so its four-letter names are used.
_TO_RGB = {
    "BayerRG": cv2.COLOR_BayerRGGB2RGB,
    "BayerGR": cv2.COLOR_BayerGRBG2RGB,
    "BayerGB": cv2.COLOR_BayerGBRG2RGB,
    "BayerBG": cv2.COLOR_BayerBGGR2RGB,
    "RGBa": cv2.COLOR_RGBA2RGB,
    "BGR": cv2.COLOR_BGR2RGB,
    "BGRa": cv2.COLOR_BGRA2RGB,
}


def parse_format(pixel_format: str) -> tuple[str, int, bool]:
    """The layout, the bits of a sample, and whether samples share bytes."""
    if not (match := _FORMAT.fullmatch(pixel_format)):
        raise CameraError(
            f"The pixel format {pixel_format} is not read. Set PixelFormat to a Mono, Bayer, RGB "
            "or BGR format of 8 to 16 bits."
        )
    return match[1], int(match[2]), bool(match[3]) and match[2] != "8"


def frame_of(name: str, pixel_format: str, samples: NDArray[Any], height: int, width: int) -> Frame:
    """`samples` are unpacked and in one row. They are copied, as their buffer is used again."""
    layout, bits, is_packed = parse_format(pixel_format)
    channels = 1 if layout.startswith(("Mono", "Bayer")) else len(layout)
    needed = height * width * channels
    if samples.size < needed or samples.size % height or (is_packed and samples.size != needed):
        raise CameraError(f"Its {pixel_format} rows do not fill whole bytes. Change its Width.")
    rows = samples.reshape(height, -1)[:, : width * channels]  # A row may end in padding.
    image = np.array(rows).reshape(height, width, channels)
    conversion = _TO_RGB.get(layout)
    return Frame(name, lambda: cv2.cvtColor(image, conversion) if conversion else image, bits)
